// The table of ONNX's operators. Each file of this folder has a family's rows and their rules.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/onnx/model.h"
#include "core/onnx/operators/operation.h"

namespace gradwire::onnx {

// A later opset may give an operator another meaning.
inline constexpr int kNewestOpset = 29;

// What an operator needs of an operand, with its letter in a row.
enum class Role : char {
  kData = 'x',
  kKnown = 'k',      // Its contents decide the shape of a result, or what is computed.
  kTypeOnly = 't',   // Only its dtype and its shape.
  kStatistic = 'r',  // A running statistic.
  kSetting = 's',    // Read when the graph runs, but nothing to train.
};

struct Operator {
  absl::string_view name;
  int since = 1;  // The oldest opset whose meaning `lower` has.
  // A Role for each operand. Those after `|` are optional, and `*` repeats the last.
  absl::string_view operands;
  absl::string_view attributes;  // With spaces between. A node with any other is refused.
  Results (*lower)(Operation&) = nullptr;

  Role RoleOf(int operand) const;
  // Throws GraphError unless the node has the operands that it needs, no more, and an output.
  void CheckOperands(const ModelNode& node) const;
};

// Null where there is none.
const Operator* FindOperator(absl::string_view name);

absl::Span<const Operator> ArithmeticOperators();
absl::Span<const Operator> ActivationOperators();
absl::Span<const Operator> CreationOperators();
absl::Span<const Operator> ShapeOperators();
absl::Span<const Operator> IndexingOperators();
absl::Span<const Operator> ReductionOperators();
absl::Span<const Operator> WindowOperators();
absl::Span<const Operator> NormalizationOperators();
absl::Span<const Operator> LossOperators();
absl::Span<const Operator> RecurrentOperators();
absl::Span<const Operator> ResizeOperators();

}  // namespace gradwire::onnx
