#include "core/cuda/nccl_communicator.h"

namespace gradwire::cuda {

absl::StatusOr<std::unique_ptr<Communicator>> JoinOverNccl(Context& /*context*/,
                                                           const Membership& /*membership*/) {
  return absl::FailedPreconditionError(
      "this server was built without nccl.h, so GPUs cannot form a group");
}

}  // namespace gradwire::cuda
