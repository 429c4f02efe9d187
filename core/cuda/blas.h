#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/compiler/plan.h"
#include "core/cuda/context.h"

namespace gradwire::cuda {

// cuBLAS, on a context's stream.
class Blas {
 public:
  static absl::StatusOr<std::unique_ptr<Blas>> Open(Context& context, MemoryPool& pool);
  virtual ~Blas() = default;

  // Queues `call`, given the address of each of its plan's buffers. Needs a turn.
  virtual absl::Status Enqueue(const MatmulCall& call, absl::Span<const uintptr_t> addresses,
                               bool allows_tf32) = 0;
};

}  // namespace gradwire::cuda
