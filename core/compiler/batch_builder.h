#pragma once

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/plan.h"

namespace gradwire {

// Gathers independent kernels into a batch, and keeps one copy of those that are alike.
class BatchBuilder {
 public:
  // `kernel` is over the plan's buffers. A total reduction may have an offset.
  void Add(Kernel kernel);

  bool empty() const { return batch_.members.empty(); }
  KernelBatch Finish() &&;

 private:
  struct KernelHash {
    size_t operator()(const Kernel& kernel) const;
  };

  KernelBatch batch_;
  absl::flat_hash_map<Kernel, int, KernelHash> numbers_;
};

}  // namespace gradwire
