#include "core/onnx/operators/operator.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "core/base/math.h"

namespace gradwire::onnx {
namespace {

using OperatorsByName = absl::flat_hash_map<absl::string_view, const Operator*>;

OperatorsByName AllOperators() {
  OperatorsByName operators;
  for (const absl::Span<const Operator> family :
       {ArithmeticOperators(), ActivationOperators(), CreationOperators(), ShapeOperators(),
        IndexingOperators(), ReductionOperators(), WindowOperators(), NormalizationOperators(),
        LossOperators(), RecurrentOperators(), ResizeOperators()}) {
    for (const Operator& op : family) operators[op.name] = &op;
  }
  return operators;
}

}  // namespace

Role Operator::RoleOf(int operand) const {
  if (absl::EndsWith(operands, "*")) return static_cast<Role>(operands[0]);
  const bool is_optional = static_cast<size_t>(operand) >= operands.find('|');
  return static_cast<Role>(operands[operand + (is_optional ? 1 : 0)]);
}

void Operator::CheckOperands(const ModelNode& node) const {
  const bool repeats = absl::EndsWith(operands, "*");
  const int given = Count(node.inputs);
  const int most = Count(operands) - (absl::StrContains(operands, '|') ? 1 : 0);
  if (given > most && !repeats) Fail(node.label, " has ", given, " inputs, more than ", most);
  const size_t needed =
      repeats ? std::max(given, 1) : std::min(operands.find('|'), operands.size());
  for (size_t i = 0; i < needed; ++i) {
    if (i >= node.inputs.size() || node.inputs[i] == kOmitted) {
      Fail(node.label, " lacks its input ", i + 1);
    }
  }
  // Only a recurrent layer can leave out its first output.
  const bool is_recurrent = name == "LSTM" || name == "GRU";
  if (!is_recurrent && (node.outputs.empty() || node.outputs[0] == kOmitted)) {
    Fail(node.label, " lacks its output");
  }
}

const Operator* FindOperator(absl::string_view name) {
  static const auto* const kOperators = new OperatorsByName(AllOperators());
  const auto found = kOperators->find(name);
  return found == kOperators->end() ? nullptr : found->second;
}

}  // namespace gradwire::onnx
