// Losses of classification. The classes lie along axis 1.
#include <array>

#include "core/language/composites/gather.h"
#include "core/language/composites/reductions.h"
#include "core/onnx/operators/activations.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;

Tensor NegativeLogLikelihood(const Operation& op, const Tensor& log_probabilities) {
  const Tensor& labels = op[1];
  Shape positions = log_probabilities.shape();
  if (positions.size() < 2) Fail("expected a batch and classes");
  const int64_t classes = positions[1];
  positions.erase(positions.begin() + 1);
  if (labels.shape() != positions) Fail("expected labels of shape ", ShapeToString(positions));
  if (op.Has(2) && op[2].shape() != Shape{classes}) Fail("expected a weight for each class");

  const Tensor counted =
      op.HasAttribute("ignore_index")
          ? Binary(kNotEqual, labels, language::Number(op.graph(), op.Int("ignore_index")))
          : BroadcastTo(language::Number(op.graph(), true), positions);
  const Tensor indices = {CheckedIndices(Where(counted, labels, op.Zero()), classes, 1, op.place()),
                          DType::kInt64};
  const Tensor picked = PickAlong(log_probabilities, ExpandDims(indices, {1}).value, 1);
  const Tensor weights = op.Has(2) ? GatherAlong(op[2], indices.value, 0) : op.Number(1);
  const Tensor weighted = Binary(kMultiply, Unary(kNegate, Reshape(picked, positions)), weights);
  const Tensor losses = Where(counted, weighted, op.Zero());

  const absl::string_view reduction = op.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  if (reduction == "sum") return Sum(losses, {});
  const Tensor counted_weights = Convert(Where(counted, weights, op.Zero()), TypeOf(losses));
  return Binary(kDivide, Sum(losses, {}), Sum(counted_weights, {}));
}

Results LowerSoftmaxCrossEntropy(Operation& op) {
  const Tensor log_probabilities = PreciseLogSoftmax(op[0], {Dims{1}});
  return {NegativeLogLikelihood(op, log_probabilities), log_probabilities};
}

constexpr auto kLossRows = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", 12, "xx|s", "ignore_index reduction",
     [](Operation& op) -> Results { return {NegativeLogLikelihood(op, op[0])}; }},
    {"SoftmaxCrossEntropyLoss", 12, "xx|s", "ignore_index reduction", LowerSoftmaxCrossEntropy},
});

}  // namespace

absl::Span<const Operator> LossOperators() { return kLossRows; }

}  // namespace gradwire::onnx
