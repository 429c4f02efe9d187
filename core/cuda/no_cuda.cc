// The CUDA device of a build without CUDA.
#include "core/cuda/cuda_device.h"

namespace gradwire {

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& /*options*/) {
  return absl::FailedPreconditionError("this build has no CUDA support");
}

}  // namespace gradwire
