// Reductions, products and losses.
#include <algorithm>
#include <array>

#include "core/language/composites/einsum.h"
#include "core/language/composites/losses.h"
#include "core/language/composites/products.h"
#include "core/language/composites/reductions.h"
#include "core/language/functions/library.h"
#include "core/language/runtime/conversions.h"
#include "core/language/runtime/numbers.h"
#include "core/language/runtime/operators.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;
using Reducer = Tensor (*)(const Tensor&, const Over&);

Over OverOf(Args args) { return {args.optional_dims("axis"), args.flag("keepdims", false)}; }

template <Reducer Composite>
Object Reduces(Args args) {
  return Composite(args.x(), OverOf(args));
}

template <Reducer Composite>
Object ReducesAs(Args args) {
  const std::optional<DType> dtype = args.dtype();
  if (!dtype) return Reduces<Composite>(args);
  return AsType(Composite(Convert(args.x(), {*dtype}), OverOf(args)), *dtype);
}

// Plain numbers that are reduced whole, such as a shape, give a plain number. Otherwise null.
const List* PlainNumbers(Args args, const Object& object) {
  const List* list = AsSequence(object);
  if (list == nullptr || args.has("axis") || args.has("keepdims")) return nullptr;
  args.context().Charge(std::ssize(list->items));
  return std::all_of(list->items.begin(), list->items.end(), IsNumber) ? list : nullptr;
}

// A generator's items are combined one by one, as NumPy's sum does with one too.
template <Reducer Composite, Operator Op>
Object Accumulates(Args args) {
  const List* generator = AsList(args["x"], List::Kind::kGenerator);
  const List* list = generator != nullptr ? generator : PlainNumbers(args, args["x"]);
  if (list == nullptr || args.has("axis") || args.has("dtype")) return ReducesAs<Composite>(args);
  Object total = int64_t{Op == Operator::kAdd ? 0 : 1};
  for (const Object& item : list->items) {
    args.context().Charge(1);
    total = ApplyOperator(args.context(), Op, total, item);
  }
  return total;
}

template <Reducer Composite, bool Wanted>
Object Quantifies(Args args) {
  const List* list = PlainNumbers(args, args["x"]);
  if (list == nullptr) return Reduces<Composite>(args);
  const auto is_wanted = [](const Object& item) { return ToCondition(item) == Wanted; };
  return std::any_of(list->items.begin(), list->items.end(), is_wanted) == Wanted;
}

// Python's max(1, n) and max([1, n]) on plain numbers, and NumPy's max(x, axis) otherwise.
template <Reducer Composite, Operator Beats>
Object Extremum(Args args) {
  const std::vector<Object>& more = args.rest("more");
  const List* numbers = more.empty() ? PlainNumbers(args, args["x"]) : nullptr;
  if (const bool several = IsNumber(args["x"]) && !more.empty();
      several || (numbers != nullptr && !numbers->items.empty())) {
    Object best = several ? args["x"] : numbers->items[0];
    for (const Object& item : several ? more : numbers->items) {
      if (!IsNumber(item)) FailExpecting("a number (maximum and minimum take tensors)", "x", item);
      if (ToCondition(CombineNumbers(Beats, item, best))) best = item;
    }
    return best;
  }
  Over over = OverOf(args);
  if (more.empty()) return Composite(args.x(), over);
  if (more.size() > 1 || over.axes || Is<Tensor>(more[0]) || Is<double>(more[0])) {
    FailExpecting("an axis (maximum and minimum compare two tensors)", "argument 2", more[0]);
  }
  if (!Is<None>(more[0])) over.axes = ToDims(more[0], "axis");
  return Composite(args.x(), over);
}

template <Tensor (*Composite)(const Tensor&, const Over&, double)>
Object Spread(Args args) {
  return Composite(args.x(), OverOf(args), args.real("ddof", 0));
}

template <Reducer Composite>
Object Normalises(Args args) {
  const Tensor x = args.x();
  const bool by_default = !args.has("axis") && !args.is_none("axis") && x.rank() > 0;
  return Composite(x, {.axes = by_default ? Dims{-1} : args.optional_dims("axis")});
}

Object CallNorm(Args args) {
  if (args.has("ord") && (!IsNumber(args["ord"]) || args.real("ord") != 2)) {
    FailExpecting("2 or None (give an axis as axis=...)", "ord", args["ord"]);
  }
  return Reduces<Norm>(args);
}

template <Tensor (*Composite)(const Tensor&, const Tensor&)>
Object Multiplies(Args args) {
  const Tensor x = args.x();
  return Composite(x, args.tensor("y"));
}

Object CallEinsum(Args args) {
  constexpr int64_t kStepsPerOperand = 200;  // For the choice of each pair.
  const auto* subscripts = std::get_if<Text>(&args["subscripts"]);
  if (subscripts == nullptr) FailExpecting("a string", "subscripts", args["subscripts"]);
  args.context().Charge(std::ssize(subscripts->text) +
                        kStepsPerOperand * std::ssize(args.rest("operands")));
  return Einsum(subscripts->text, args.tensors("operands"));
}

Object CallCrossEntropy(Args args) {
  CrossEntropyOptions options;
  options.reduction = static_cast<LossReduction>(args.choice("reduction", {"mean", "sum", "none"}));
  options.ignore_index = args.integer("ignore_index", options.ignore_index);
  options.label_smoothing = args.real("label_smoothing", options.label_smoothing);
  const Tensor logits = args.tensor("logits");
  return CrossEntropy(logits, args.tensor("labels"), options, args.context().place());
}

constexpr auto kReductionRows = std::to_array<FunctionRow>({
    {"sum", "x, axis=, dtype=, *, keepdims=", Accumulates<Sum, Operator::kAdd>},
    {"prod", "x, axis=, dtype=, *, keepdims=", Accumulates<Prod, Operator::kMultiply>},
    {"mean", "x, axis=, dtype=, *, keepdims=", ReducesAs<Mean>},
    {"max amax", "x, *more, axis=, keepdims=", Extremum<Max, Operator::kGreater>},
    {"min amin", "x, *more, axis=, keepdims=", Extremum<Min, Operator::kLess>},
    {"var", "x, axis=, *, ddof=, keepdims=", Spread<Var>},
    {"std", "x, axis=, *, ddof=, keepdims=", Spread<Std>},
    {"norm", "x, ord=, axis=, keepdims=", CallNorm},
    {"logsumexp", "x, axis=, *, keepdims=", Reduces<LogSumExp>},
    {"argmax", "x, axis=, *, keepdims=", Reduces<ArgMax>},
    {"argmin", "x, axis=, *, keepdims=", Reduces<ArgMin>},
    {"any", "x, axis=, *, keepdims=", Quantifies<Any, true>},
    {"all", "x, axis=, *, keepdims=", Quantifies<All, false>},
    {"softmax", "x, axis=", Normalises<Softmax>},
    {"log_softmax", "x, axis=", Normalises<LogSoftmax>},

    {"matmul", "x, y", Multiplies<Matmul>},
    {"outer", "x, y", Multiplies<Outer>},
    {"einsum", "subscripts, *operands, optimize=", CallEinsum},
    {"cross_entropy",
     "logits, labels, *, ignore_index=, reduction=, label_smoothing=", CallCrossEntropy},
});

}  // namespace

absl::Span<const FunctionRow> ReductionFunctions() { return kReductionRows; }

}  // namespace gradwire::language
