#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/job.h"
#include "core/compiler/plan.h"
#include "core/cpu/product_parts.h"
#include "core/cpu/simd/products.h"

namespace gradwire::cpu {

// Runs a StridedMatmul. A library would need a copy of each factor that isn't a plain matrix, which
// for a convolution is nine times the image.
class StridedProduct {
 public:
  StridedProduct(const StridedMatmul& call, int threads);

  double work() const { return parts_.work(); }
  int64_t scratch_bytes() const;  // For each thread.

  // Parts that add to the same elements are in different rounds, which run one after the other.
  int rounds() const { return rounds_; }
  int parts_in(int round) const { return (parts_.count() + rounds_ - 1 - round) / rounds_; }

  // It ends early, with its results undefined, once the job fails.
  void RunPart(int round, int part, std::byte* const* buffers, std::byte* scratch,
               SharedJob& job) const;

 private:
  class Worker;

  void SeparateOverlaps(int threads);
  int64_t packed_a_floats() const;

  StridedMatmul call_;
  const ProductRoutines* routines_ = &FindProductRoutines();
  ProductParts parts_;
  int rounds_ = 1;
  int64_t block_depth_;
  int64_t block_columns_;
  bool packs_a_;
  bool packs_b_;
};

}  // namespace gradwire::cpu
