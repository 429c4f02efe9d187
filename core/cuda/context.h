#pragma once

#include <cuda.h>

#include <atomic>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/cuda/shared_library.h"
#include "core/device/device.h"

namespace gradwire::cuda {

// clang-format off
#define GW_DRIVER_FUNCTIONS(X)                                                              \
  X(cuCtxSetCurrent) X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceGetCount)             \
  X(cuDeviceGetName) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxRetain)               \
  X(cuDeviceTotalMem) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)           \
  X(cuGraphDestroy) X(cuGraphExecDestroy) X(cuGraphInstantiate) X(cuGraphLaunch) X(cuInit)  \
  X(cuLaunchKernel) X(cuMemAlloc) X(cuMemFree) X(cuMemFreeHost) X(cuMemHostAlloc)           \
  X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) X(cuMemsetD8Async) X(cuModuleGetFunction)       \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuStreamBeginCapture) X(cuStreamCreate)           \
  X(cuStreamDestroy) X(cuStreamEndCapture) X(cuStreamSynchronize) X(cuDeviceGetPCIBusId)   \
  X(cuStreamQuery)
// clang-format on

struct Driver {
  GW_DRIVER_FUNCTIONS(GW_DECLARE_FUNCTION)
};

struct CardInfo {
  std::string name;
  std::string bus_id;
  int architecture = 0;  // 90 for sm_90.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
};

// One card's primary context, and its two streams: one for calls, and one for the transfers that
// belong to none, which so overlap them.
class Context {
 public:
  // Held around every use of the driver but copies and waits. It makes the context current on this
  // thread, and keeps others from allocating or loading in the middle of a capture. Not reentrant.
  class Turn {
   public:
    explicit Turn(Context& context);

   private:
    absl::MutexLock lock_;
  };

  static absl::StatusOr<std::unique_ptr<Context>> Open(int ordinal);
  ~Context();

  const Driver& api() const { return api_; }
  const CardInfo& card() const { return card_; }
  CUstream stream() const { return stream_; }
  CUstream transfer_stream() const { return transfer_stream_; }
  // Whether Check has seen an error after which all CUDA work in the process fails.
  bool is_lost() const { return is_lost_; }

  // Out of memory is RESOURCE_EXHAUSTED, and anything else INTERNAL.
  absl::Status Check(CUresult result, absl::string_view action) const;
  // For this thread. If that fails, so does the next call.
  void MakeCurrent() const { api_.cuCtxSetCurrent(context_); }
  // For a MemoryPool that is used only during turns.
  std::unique_ptr<Allocator> MakeAllocator();

 private:
  explicit Context(const Driver& api) : api_(api) {}
  absl::Status FindCard(int ordinal);
  absl::Status Start();

  const Driver api_;
  CardInfo card_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUstream transfer_stream_ = nullptr;
  absl::Mutex mutex_;
  mutable std::atomic<bool> is_lost_ = false;
};

}  // namespace gradwire::cuda
