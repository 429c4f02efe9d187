// Whole Jacobians and Hessians, dense or sparse.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/engine/call.h"
#include "core/engine/transaction.h"
#include "core/sparsity/coloring.h"

namespace gradwire {

enum class MatrixForm : uint8_t { kDense, kCsr, kCsc };

// Its views are the caller's, as a Call's are.
struct JacobianRequest {
  // A bound name, or the number of a binding, which stands for its trainable tensors.
  using Wrt = std::variant<absl::string_view, int>;

  struct Pattern {
    int64_t row_count = 0;
    int64_t column_count = 0;
    TensorView offsets;
    TensorView indices;
  };
  struct Coloring {
    sparsity::Side side = sparsity::Side::kColumns;
    TensorView colors;
  };
  // A frozen tensor to overwrite.
  struct Target {
    ParametersRef parameters;
    absl::string_view name;
  };

  absl::string_view output;
  std::vector<Wrt> wrt;  // None means all the bindings.
  bool is_hessian = false;
  MatrixForm form = MatrixForm::kDense;
  std::optional<Pattern> pattern;  // In `form`.
  std::optional<Coloring> coloring;
  absl::string_view known_pattern_id;
  int64_t chunk_size = 0;  // The most directions in one pass. 0 leaves it to the memory.
  Destination destination = Destination::kFetch;
  std::optional<Target> into;
};

struct JacobianResult {
  CallResult call;
  // `values`, unless they went into a target, and a sparse matrix's `offsets` and `indices`, unless
  // they are known.
  Delivered matrix;
  int64_t row_count = 0;
  int64_t column_count = 0;
  std::vector<Schema::Entry> variables;  // Whose elements are the columns, in order.
  std::string pattern_id;
  sparsity::Side side = sparsity::Side::kColumns;
  int64_t color_count = 0;
  int64_t pass_count = 0;
};

// `call` has a computation, outputs and a budget, and nothing more.
absl::StatusOr<JacobianResult> ComputeJacobian(Engine& engine, const Call& call,
                                               const JacobianRequest& request,
                                               Transaction& transaction);

}  // namespace gradwire
