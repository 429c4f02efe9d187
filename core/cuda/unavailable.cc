// Stands in for the CUDA back end in a build without the toolkit's headers.
#include "core/cuda/cuda_device.h"

namespace gradwire {

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& /*options*/) {
  return absl::FailedPreconditionError(
      "this build is CPU-only, because the CUDA 13 headers were not found when it was made");
}

}  // namespace gradwire
