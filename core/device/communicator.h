// The seam between collectives and the library that moves their bytes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "core/device/memory_pool.h"
#include "core/tensor/dtype.h"

namespace gradwire {

// Floats that their holder alone refers to.
struct Bucket {
  DType dtype = DType::kFloat32;  // Or kFloat64 or kBFloat16.
  std::shared_ptr<const Buffer> buffer;
};

// One device's connection to the others of a group. All ranks make the same calls in the same
// order, one at a time. A call returns once the device has finished with the buffers. It stops
// at the deadline, or once the thread's job is no longer wanted. After a
// failure, which is UNAVAILABLE where a peer may be the cause, destroy it.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // In place. Every rank gets the same bits.
  virtual absl::Status AllReduce(absl::Span<const Bucket> buckets, absl::Time deadline) = 0;
  // Overwrites the buffers, except on `root`. None is empty.
  virtual absl::Status Broadcast(absl::Span<const std::shared_ptr<const Buffer>> buffers, int root,
                                 absl::Time deadline) = 0;
};

struct Membership {
  int rank = 0;
  int size = 1;
  std::string host;  // By which the others reach this one.
  // Gives every rank's text, by rank. All ranks call it equally often.
  absl::FunctionRef<absl::StatusOr<std::vector<std::string>>(std::string)> exchange;
  absl::Time deadline;
};

}  // namespace gradwire
