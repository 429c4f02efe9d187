// What a test can ask of the CUDA simulator. Needs no CUDA header and links nothing of it.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <functional>
#include <string>

namespace gradwire::cuda_sim {

// Work is counted when it runs, which is when something waits for it, and in graph replays too.
struct Counters {
  int64_t launches = 0;  // Kernels and cuBLAS calls. Memsets are not among them.
  int64_t memsets = 0;
  int64_t graph_launches = 0;
  int64_t transfers = 0;    // Copies between the host and the device.
  int64_t host_waits = 0;   // Calls of cuStreamSynchronize.
  int64_t allocations = 0;  // Successful calls of cuMemAlloc.
  int64_t modules_loaded = 0;
  int64_t live_bytes = 0;  // From cuMemAlloc, and not yet freed.

  bool operator==(const Counters&) const = default;
};

// One for the process. Thread-safe.
class Control {
 public:
  virtual Counters counters() = 0;

  // Why the simulator last faulted or refused a call. Empty if it has not since Reset().
  virtual std::string last_fault() = 0;

  // The `nth` cuMemAlloc from now, counting from 1, reports that memory is exhausted.
  virtual void FailAllocation(int64_t nth) = 0;

  // Raises a sticky error: now, or in place of the `nth` launch from now, counting from 1.
  virtual void LoseDevice() = 0;
  virtual void LoseDeviceAtLaunch(int64_t nth) = 0;

  // The next cuStreamSynchronize first calls `meanwhile`, which may use the driver.
  virtual void DuringNextWait(std::function<void()> meanwhile) = 0;

  // Clears the sticky error, the last fault, the failures still to come and every counter but
  // `live_bytes`. Memory, streams, modules and graphs stay valid.
  virtual void Reset() = 0;

 protected:
  ~Control() = default;
};

// The simulator, or null where the driver is a real one or there is none.
inline Control* FindSimulator() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* entry = driver == nullptr ? nullptr : dlsym(driver, "GradwireCudaSimControl");
  return entry == nullptr ? nullptr : reinterpret_cast<Control* (*)()>(entry)();
}

}  // namespace gradwire::cuda_sim
