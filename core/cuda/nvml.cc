#include "core/cuda/nvml.h"

#include "core/cuda/shared_library.h"

namespace gradwire::cuda {

UtilizationProbe::UtilizationProbe(const CardInfo& card) {
  absl::StatusOr<SharedLibrary> library = SharedLibrary::Open("libnvidia-ml.so.1");
  if (!library.ok()) return;
  int (*start)() = nullptr;
  int (*find)(const char* bus_id, void** device) = nullptr;
  library->Find("nvmlInit_v2", start);
  library->Find("nvmlDeviceGetHandleByPciBusId_v2", find);
  library->Find("nvmlDeviceGetUtilizationRates", read_);
  // By its bus, since NVML numbers the cards without regard to CUDA_VISIBLE_DEVICES.
  if (!library->status().ok() || start() != 0 || find(card.bus_id.c_str(), &device_) != 0) {
    read_ = nullptr;
  }
}

std::optional<double> UtilizationProbe::Read() const {
  Percentages percentages;
  if (read_ == nullptr || read_(device_, &percentages) != 0) return std::nullopt;
  return percentages.kernels / 100.0;
}

}  // namespace gradwire::cuda
