#include "core/language/composites/losses.h"

#include <cmath>

#include "core/language/composites/elementwise.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/reductions.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

Over OverClasses() { return {.axes = Dims{-1}}; }

// The loss at each position, given the log-probability that its label has.
Tensor Losses(const Tensor& of_labels, const Tensor& log_probabilities, double smoothing) {
  if (smoothing == 0) return of_labels.With(-of_labels.value);
  const Value of_all = Mean(log_probabilities, OverClasses()).value;
  return of_labels.With((smoothing - 1) * of_labels.value - smoothing * of_all);
}

Tensor WithProbabilities(const Tensor& logits, const Tensor& labels,
                         const CrossEntropyOptions& options) {
  const ElementType type = CommonType({logits, labels});
  const Tensor log_probabilities = LogSoftmax(Convert(logits, type), OverClasses());
  // A class of probability 0 adds nothing, even where its logit is -inf.
  const Tensor expected = Sum(Binary(kChain, labels, log_probabilities), OverClasses());
  const Tensor losses = Losses(expected, log_probabilities, options.label_smoothing);
  if (options.reduction == LossReduction::kNone) return losses;
  return options.reduction == LossReduction::kSum ? Sum(losses, {}) : Mean(losses, {});
}

Tensor WithClasses(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options,
                   absl::string_view place) {
  Graph& graph = logits.graph();
  const int axis = logits.rank() - 1;
  const Tensor zero = Number(graph, int64_t{0});
  const Tensor counted = Binary(kNotEqual, labels, Number(graph, options.ignore_index));
  const Value classes =
      CheckedIndices(Where(counted, labels, zero), logits.shape().back(), axis, place);
  const Tensor log_probabilities = LogSoftmax(logits, OverClasses());
  const Tensor picked =
      PickAlong(log_probabilities, ExpandDims({classes, DType::kInt64}, {-1}).value, axis);
  const Tensor losses = Where(
      counted, Losses(Squeeze(picked, Dims{-1}), log_probabilities, options.label_smoothing), zero);
  if (options.reduction == LossReduction::kNone) return losses;
  const Tensor total = Sum(losses, {});
  if (options.reduction == LossReduction::kSum) return total;
  return Binary(kDivide, total, Sum(counted, {}));
}

}  // namespace

Tensor CrossEntropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options,
                    absl::string_view place) {
  if (logits.rank() == 0) Fail("expected logits with an axis of classes, found shape ()");
  const double smoothing = options.label_smoothing;
  if (std::isnan(smoothing) || smoothing < 0 || smoothing > 1) {
    Fail("expected label_smoothing from 0 to 1, found ", smoothing);
  }
  const Shape positions(logits.shape().begin(), logits.shape().end() - 1);
  if (IsFloat(labels.dtype) && labels.shape() == logits.shape()) {
    return WithProbabilities(logits, labels, options);
  }
  if (!IsInteger(labels.dtype) || labels.shape() != positions) {
    Fail("expected integer labels of shape ", ShapeToString(positions),
         " or float probabilities of shape ", ShapeToString(logits.shape()), ", found ",
         DTypeName(labels.dtype), " of shape ", ShapeToString(labels.shape()));
  }
  return WithClasses(logits, labels, options, place);
}

}  // namespace gradwire::language
