#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/compiler/plan.h"
#include "core/cpu/simd/sparse_products.h"
#include "core/cpu/thread_pool.h"

namespace gradwire::cpu {

// Runs a MatmulCall without the multiplications by one factor's zeros. After a ReLU or a dropout,
// and in the gradients that come back through them, those are half of the work or more.
class SparseProduct {
 public:
  enum class Side : uint8_t { kLeft, kRight };
  using RunParts = absl::FunctionRef<absl::Status(int parts, ThreadPool::Task task)>;

  // `side` is the factor whose zeros are passed over.
  SparseProduct(const MatmulCall& call, Side side, int threads);

  // Whether any values could make it faster than a library. If not, call nothing else.
  bool can_pay() const { return fixed_cost_ < kMostFixedCost; }
  int64_t scratch_bytes() const { return scratch_bytes_; }  // For all the threads.

  // Its time over a library's, going by a sample of the factor. Equal values give equal answers.
  double EstimateCost(std::byte* const* buffers) const;

  // False, with the result undefined, where the other factor is not finite.
  absl::StatusOr<bool> Run(std::byte* const* buffers, std::byte* scratch, RunParts run_parts) const;

 private:
  static constexpr double kMostFixedCost = 0.75;

  // The product, transposed if need be so that the sparse factor is on the left.
  struct Operands {
    Grid<const float> left;
    Grid<const float> right;
    Grid<float> result;
  };

  bool FitScratch(int64_t rows);
  Operands OperandsOf(std::byte* const* buffers, int64_t batch) const;
  bool MultiplyPanels(const Operands& block, int column_part, bool adds, std::byte* scratch) const;

  MatmulCall call_;
  Side side_;
  int threads_;
  const SparseRoutines* routines_ = FindSparseRoutines();
  double fixed_cost_ = kMostFixedCost;
  int row_parts_ = 1;
  int column_parts_ = 1;
  int panels_ = 1;
  int rounds_ = 1;  // Each takes a share of the depth, and adds to what the earlier ones made.
  int64_t scratch_bytes_ = 0;
};

}  // namespace gradwire::cpu
