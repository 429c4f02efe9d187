#include "tests/cuda_sim/driver/device.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "tests/cuda_sim/files.h"

namespace gradwire::cuda_sim {
namespace {

constexpr int64_t kDefaultCapacityBytes = int64_t{8} << 30;

thread_local bool is_context_current = false;

std::string TextSetting(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

// A test that misspells a number must not pass as if it had asked for nothing.
int64_t NumberSetting(const char* name, int64_t fallback) {
  const std::string text = TextSetting(name);
  int64_t number = fallback;
  if (!text.empty() && (!absl::SimpleAtoi(text, &number) || number < 0)) {
    std::fprintf(stderr, "CUDA simulator: %s must be a whole number, 0 or more\n", name);
    std::abort();
  }
  return number;
}

bool CountDown(int64_t& remaining) {
  if (remaining <= 0) return false;
  return --remaining == 0;
}

Fault LostDevice() { return Fault(CUDA_ERROR_LAUNCH_FAILED, "the device was lost, on demand"); }

std::string ToJson(const Counters& counters) {
  return absl::StrCat(
      "{\"launches\": ", counters.launches, ", \"memsets\": ", counters.memsets,
      ", \"graph_launches\": ", counters.graph_launches, ", \"transfers\": ", counters.transfers,
      ", \"host_waits\": ", counters.host_waits, ", \"allocations\": ", counters.allocations,
      ", \"modules_loaded\": ", counters.modules_loaded, ", \"live_bytes\": ", counters.live_bytes,
      "}\n");
}

}  // namespace

Device::Device()
    : capacity_bytes_(NumberSetting("GRADWIRE_SIM_MEMORY_BYTES", kDefaultCapacityBytes)),
      allocations_to_failure_(NumberSetting("GRADWIRE_SIM_FAIL_ALLOCATION", 0)),
      launches_to_loss_(NumberSetting("GRADWIRE_SIM_LOSE_DEVICE_AT_LAUNCH", 0)),
      counters_path_(TextSetting("GRADWIRE_SIM_COUNTERS_FILE")) {}

Device& Device::Get() {
  static auto* const device = new Device;
  return *device;
}

CUresult Device::Call(const char* name, Needs needs, const std::function<void(Device&)>& body) {
  Device& device = Get();
  const std::scoped_lock lock(device.mutex_);
  const auto sticky_error = [&] {
    return needs >= Needs::kContext ? device.sticky_error_ : CUDA_SUCCESS;
  };
  CUresult refusal = CUDA_SUCCESS;
  try {
    device.Check(needs);
    if (needs != Needs::kHealthyContext || sticky_error() == CUDA_SUCCESS) body(device);
  } catch (const Fault& fault) {
    refusal = fault.code();
    if (sticky_error() == CUDA_SUCCESS) device.Report(absl::StrCat(name, ": ", fault.what()));
  }
  device.PublishCounters();
  return sticky_error() == CUDA_SUCCESS ? refusal : sticky_error();
}

void Device::Check(Needs needs) const {
  if (needs == Needs::kNothing) return;
  Require(is_initialized_, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
  if (needs == Needs::kDriver) return;
  Require(is_context_current, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  Require(context_references_ > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was released");
}

void Device::Report(const std::string& message) {
  last_fault_ = message;
  std::fprintf(stderr, "CUDA simulator: %s\n", message.c_str());
}

void Device::Poison(const Fault& fault) {
  Report(fault.what());
  sticky_error_ = fault.code();
  for (auto& [handle, stream] : streams.all()) stream.queue.clear();
}

void Device::PublishCounters() {
  if (counters_path_.empty() || published_ == tally) return;
  published_ = tally;
  if (!ReplaceFile(counters_path_, ToJson(tally))) Report("cannot write " + counters_path_);
}

Counters Device::counters() {
  const std::scoped_lock lock(mutex_);
  return tally;
}

std::string Device::last_fault() {
  const std::scoped_lock lock(mutex_);
  return last_fault_;
}

void Device::FailAllocation(int64_t nth) {
  const std::scoped_lock lock(mutex_);
  allocations_to_failure_ = nth;
}

void Device::LoseDevice() {
  const std::scoped_lock lock(mutex_);
  Poison(LostDevice());
}

void Device::LoseDeviceAtLaunch(int64_t nth) {
  const std::scoped_lock lock(mutex_);
  launches_to_loss_ = nth;
}

void Device::DuringNextWait(std::function<void()> meanwhile) {
  const std::scoped_lock lock(mutex_);
  during_next_wait_ = std::move(meanwhile);
}

void Device::BeginWait() {
  std::unique_lock lock(mutex_);
  const std::function<void()> meanwhile = std::exchange(during_next_wait_, nullptr);
  lock.unlock();
  if (meanwhile) meanwhile();
}

void Device::Reset() {
  const std::scoped_lock lock(mutex_);
  sticky_error_ = CUDA_SUCCESS;
  last_fault_.clear();
  allocations_to_failure_ = 0;
  launches_to_loss_ = 0;
  tally = {.live_bytes = tally.live_bytes};
  PublishCounters();
}

CUcontext Device::RetainContext() {
  ++context_references_;
  return reinterpret_cast<CUcontext>(this);
}

// The context's memory outlives it here, so that a leak still shows in the counters.
void Device::ReleaseContext() {
  Require(context_references_ > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
  --context_references_;
}

void Device::SetCurrentContext(CUcontext context) {
  Require(context == nullptr || context == reinterpret_cast<CUcontext>(this),
          CUDA_ERROR_INVALID_CONTEXT, "this is not the primary context");
  is_context_current = context != nullptr;
}

void Device::Submit(CUstream stream, const Command& command) {
  Stream& target = streams.Get(stream);
  if (!target.capture) {
    target.queue.push_back(command());
    return;
  }
  Require(!target.capture->is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
          "an earlier error has spoiled the capture");
  target.capture->graph.push_back(command);
}

void Device::SubmitWork(CUstream stream, const Work& work) {
  Submit(stream, [work] { return work; });
}

void Device::Drain(Stream& stream) {
  try {
    for (const Work& work : std::exchange(stream.queue, {})) work();
  } catch (const Fault& fault) {
    Poison(fault);
  }
}

void Device::DrainAll() {
  for (auto& [handle, stream] : streams.all()) Drain(stream);
}

void Device::RequireNoCapture() {
  bool is_allowed = true;
  for (auto& [handle, stream] : streams.all()) {
    if (!stream.capture || stream.capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (stream.capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        stream.capture->thread == std::this_thread::get_id()) {
      stream.capture->is_invalidated = true;
      is_allowed = false;
    }
  }
  Require(is_allowed, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture");
}

void Device::CountLaunch() {
  if (CountDown(launches_to_loss_)) throw LostDevice();
  ++tally.launches;
}

CUdeviceptr Device::Allocate(size_t size_bytes) {
  Require(!CountDown(allocations_to_failure_), CUDA_ERROR_OUT_OF_MEMORY,
          "out of memory, on demand");
  const size_t free_bytes = capacity_bytes_ - tally.live_bytes;
  Require(size_bytes <= free_bytes, CUDA_ERROR_OUT_OF_MEMORY, "out of memory: ", size_bytes,
          " bytes wanted and ", free_bytes, " free");
  const CUdeviceptr address = memory.Allocate("an allocation", size_bytes).base();
  allocation_bytes_[address] = size_bytes;
  ++tally.allocations;
  tally.live_bytes += static_cast<int64_t>(size_bytes);
  return address;
}

void Device::Free(CUdeviceptr address) {
  const auto allocation = allocation_bytes_.extract(address);
  Require(!allocation.empty(), CUDA_ERROR_INVALID_VALUE, FormatAddress(address),
          " is not the start of a live allocation");
  tally.live_bytes -= static_cast<int64_t>(allocation.mapped());
  memory.Free(address);
}

}  // namespace gradwire::cuda_sim

extern "C" gradwire::cuda_sim::Control* GradwireCudaSimControl() {
  return &gradwire::cuda_sim::Device::Get();
}
