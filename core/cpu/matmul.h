#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "core/compiler/plan.h"

namespace gradwire::cpu {

// oneDNN generates its code on first use, which takes far longer than most calls do.
void WarmUpMatmul();

// A matrix product cut into parts, each of which a library computes on one thread.
class Matmul {
 public:
  Matmul(const MatmulCall& call, int threads);

  double work() const;
  int parts() const { return batch_parts_ * row_parts_ * column_parts_; }

  // `buffers` has an address for each of the plan's. Other parts may run at the same time.
  absl::Status RunPart(int part, std::byte* const* buffers) const;

 private:
  MatmulCall call_;
  int batch_parts_ = 1;
  int row_parts_ = 1;
  int column_parts_ = 1;
};

}  // namespace gradwire::cpu
