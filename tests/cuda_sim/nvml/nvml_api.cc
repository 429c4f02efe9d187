// NVML, as far as the server uses it. The simulated card always reports the same utilization.
#include <cstring>

namespace {

constexpr int kSuccess = 0;
constexpr int kUninitialized = 1;
constexpr int kInvalidArgument = 2;
constexpr int kNotFound = 6;

struct Utilization {
  unsigned int gpu;
  unsigned int memory;
};

bool is_started = false;
int the_card = 0;

}  // namespace

extern "C" {

int nvmlInit_v2() {
  is_started = true;
  return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, void** device) {
  if (!is_started) return kUninitialized;
  if (std::strcmp(bus_id, "0000:01:00.0") != 0) return kNotFound;
  *device = &the_card;
  return kSuccess;
}

int nvmlDeviceGetUtilizationRates(void* device, Utilization* utilization) {
  if (device != &the_card) return kInvalidArgument;
  *utilization = {.gpu = 25, .memory = 50};
  return kSuccess;
}

}  // extern "C"
