#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/compiler/plan.h"
#include "core/cpu/product_parts.h"
#include "core/cpu/sparse_product.h"
#include "core/cpu/strided_product.h"

namespace gradwire::cpu {

// oneDNN generates its code on first use, which takes far longer than most calls do.
void WarmUpMatmul();

// A product of plain matrices, cut into parts, each of which a library computes on one thread.
class Matmul {
 public:
  Matmul(const MatmulCall& call, int threads);

  double work() const { return parts_.work(); }
  int parts() const { return parts_.count(); }

  // `buffers` has an address for each of the plan's. Other parts may run at the same time.
  absl::Status RunPart(int part, std::byte* const* buffers) const;

  // A faster way on this processor, or null.
  const StridedProduct* own_loops() const { return own_loops_ ? &*own_loops_ : nullptr; }

  // A faster way for the values that the factors now have, or null.
  const SparseProduct* FindShortcut(std::byte* const* buffers) const;
  int64_t shortcut_scratch_bytes() const;

 private:
  MatmulCall call_;
  ProductParts parts_;
  std::optional<StridedProduct> own_loops_;
  std::vector<SparseProduct> shortcuts_;
};

}  // namespace gradwire::cpu
