// The functions that take derivatives, or change how they are taken.
#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/autodiff/marks.h"
#include "core/autodiff/reverse.h"
#include "core/base/math.h"
#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/runtime/conversions.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

const Object& FunctionOf(Args args) {
  const Object& f = args["f"];
  if (Is<const Closure*>(f) || Is<Builtin>(f) || Is<Checkpointed>(f)) return f;
  Fail("expected a function for f, found ", Describe(f));
}

const Tensor& Differentiable(const Object& object, absl::string_view role) {
  const auto* tensor = std::get_if<Tensor>(&object);
  if (tensor != nullptr && IsFloat(tensor->dtype)) return *tensor;
  Fail("expected a float tensor for ", role, ", found ", Describe(object));
}

// `given`, as a cotangent of `of`.
Value CotangentOf(const Tensor& of, const Tensor& given, absl::string_view role) {
  if (BroadcastShapes(given.shape(), of.shape()) != of.shape()) {
    Fail("expected shape ", ShapeToString(of.shape()), " for ", role, ", found ",
         ShapeToString(given.shape()));
  }
  return gradwire::BroadcastTo(Convert(given, TypeOf(of)).value, of.shape());
}

Object CallHook(Args args) {
  const Tensor x = ToFloat(args.x());
  const Object& f = FunctionOf(args);
  return x.With(Hook(x.value, [&](Value cotangent) {
    const Object result = args.context().Call(f, {.positional = {x.With(cotangent)}});
    return CotangentOf(x, ToTensor(args.context(), result, "the result of f"), "the result of f");
  }));
}

Object CallCheckpoint(Args args) {
  const Object& f = FunctionOf(args);
  if (Is<Checkpointed>(f)) return f;
  return Checkpointed{args.context().NewList(List::Kind::kTuple, std::array{f})};
}

// A gather reads a 16-bit input itself, and not the widened value that the program holds.
Value SourceOf(const Tensor& x) {
  return x.value.node().Is(Elementwise::kCast) && IsDistinct(x.value) ? x.value.operand(0)
                                                                      : x.value;
}

Object CallGrad(Args args) {
  Context& context = args.context();
  const Tensor y = ToFloat(args.tensor("y"));
  if (!args.has("cotangent") && y.element_count() != 1) {
    Fail("expected one element for y, found shape ", ShapeToString(y.shape()),
         ": write grad(sum(y), x), or give a cotangent");
  }
  const Value cotangent = CotangentOf(y, args.tensor("cotangent", 1), "cotangent");
  const List* list = AsSequence(args["x"]);
  std::vector<Object> items = list != nullptr ? list->items : std::vector{args["x"]};

  std::vector<Value> by;
  NodeId first = y.value.id();
  for (const Object& item : items) {
    by.push_back(SourceOf(Differentiable(item, "x")));
    if (by.back().id() > y.value.id() && by.back().node().op != Op::kInput) {
      Fail(
          "x is computed after y, so y cannot depend on it: give x a name, and compute y from "
          "that");
    }
    first = std::min(first, by.back().id());
  }
  context.Charge(y.value.id() - first);
  const std::vector<std::optional<Value>> gradients = Gradients(y.value, cotangent, by);
  for (int i = 0; i < Count(items); ++i) {
    const Tensor x = std::get<Tensor>(items[i]);
    // The gradient by a constant keeps the precision of y.
    const Tensor gradient = x.With(gradients[i] ? *gradients[i] : FullLike(x.value, 0));
    items[i] = x.weak ? Convert(gradient, TypeOf(y)) : gradient;
  }
  return list != nullptr ? Object(context.NewList(List::Kind::kTuple, items)) : items[0];
}

constexpr auto kDerivativeRows = std::to_array<FunctionRow>({
    {"grad", "y, x, cotangent=", CallGrad},
    {"hook", "x, f", CallHook},
    {"checkpoint", "f", CallCheckpoint},
});

}  // namespace

absl::Span<const FunctionRow> DerivativeFunctions() { return kDerivativeRows; }

}  // namespace gradwire::language
