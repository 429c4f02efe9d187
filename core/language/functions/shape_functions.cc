// Functions that rearrange or pick elements.
#include <array>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/indexing.h"
#include "core/language/composites/views.h"
#include "core/language/functions/library.h"
#include "core/language/runtime/conversions.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

// For functions that flatten where no axis is given, and then work along axis 0.
Tensor AlongAxisOrFlat(Args args) { return args.has("axis") ? args.x() : Ravel(args.x()); }

Object CallTranspose(Args args) {
  const std::vector<Object>& axes = args.rest("axes");
  const bool reverse = axes.empty() || (axes.size() == 1 && Is<None>(axes[0]));
  return Transpose(args.x(), reverse ? std::nullopt : std::optional(args.dims("axes")));
}

Object CallConcat(Args args) {
  std::vector<Tensor> parts = args.tensors("arrays");
  if (args.is_none("axis")) {
    for (Tensor& part : parts) part = Ravel(part);
  }
  return Concat(parts, args.integer("axis", 0));
}

Object CallSplit(Args args) {
  constexpr absl::string_view kHow = "indices_or_sections";
  const int64_t axis = args.integer("axis", 0);
  const std::vector<Tensor> parts =
      AsSequence(args[kHow]) == nullptr
          ? Split(args.x(), args.integer(kHow), axis)
          : SplitAt(args.x(), ToIntegers(args.context(), args[kHow], kHow), axis);
  return args.context().NewList(List::Kind::kList, parts);
}

Object CallRepeat(Args args) {
  const std::vector<int64_t> counts = ToIntegers(args.context(), args["repeats"], "repeats");
  const Tensor x = AlongAxisOrFlat(args);
  const int axis = CheckAxis(args.integer("axis", 0), x.rank());
  const Tensor repeated = RepeatEach(x, counts, axis);
  // Unequal counts are spelt out in a literal.
  if (counts.size() != 1) args.context().ChargeItems(repeated.shape()[axis]);
  return repeated;
}

// One width, a (before, after) pair, or one of those for each axis.
Padding ToPadding(const Object& widths, int rank) {
  const List* list = AsSequence(widths);
  const bool nested =
      list != nullptr && !list->items.empty() && AsSequence(list->items[0]) != nullptr;
  if (nested && Count(list->items) != rank && list->items.size() != 1) {
    FailExpecting(absl::StrCat("a pair for each of ", rank, " axes"), "pad_width", widths);
  }
  Padding padding;
  for (int axis = 0; axis < rank; ++axis) {
    const Object& entry = nested ? list->items[axis % list->items.size()] : widths;
    const Dims pair = ToDims(entry, "pad_width");
    if (pair.size() != 1 && pair.size() != 2) FailExpecting("(before, after)", "pad_width", entry);
    padding.before.push_back(pair.front());
    padding.after.push_back(pair.back());
  }
  return padding;
}

Object CallPad(Args args) {
  const Tensor x = args.x();
  const Padding padding = ToPadding(args["pad_width"], x.rank());
  // After the first, in the order of Border.
  const size_t mode = args.choice("mode", {"constant", "edge", "reflect", "symmetric", "wrap"});
  const std::optional<Tensor> fill = args.optional_tensor("constant_values");
  if (mode == 0) return PadWith(x, padding, fill.value_or(Number(args.graph(), false)));
  if (fill) FailExpecting("'constant'", "mode, with constant_values", args["mode"]);
  return PadFrom(x, padding, static_cast<Border>(mode - 1));
}

template <Tensor (*Composite)(const Tensor&, int64_t)>
Object ByDiagonal(Args args) {
  return Composite(args.x(), args.integer("k", 0));
}

Tensor IndicesOf(Args args) { return ToIndexTensor(args.context(), args["indices"], "indices"); }

Object CallTake(Args args) {
  const Tensor x = AlongAxisOrFlat(args);
  return Take(x, IndicesOf(args), args.integer("axis", 0), args.context().place());
}

Object CallTakeAlongAxis(Args args) {
  const Tensor x = args.is_none("axis") ? Ravel(args.x()) : args.x();
  return TakeAlongAxis(x, IndicesOf(args), args.integer("axis", -1), args.context().place());
}

Object CallOneHot(Args args) {
  return OneHot(ToIndexTensor(args.context(), args["x"], "x"), args.integer("num_classes"),
                TypeOr(args.dtype(), kWeakFloat), args.context().place());
}

constexpr auto kShapeRows = std::to_array<FunctionRow>({
    {"reshape", "x, *shape",
     [](Args args) -> Object { return Reshape(args.x(), args.dims("shape")); }},
    {"ravel flatten", "x", [](Args args) -> Object { return Ravel(args.x()); }},
    {"transpose", "x, *axes", CallTranspose},
    {"swapaxes", "x, axis1, axis2",
     [](Args args) -> Object {
       return SwapAxes(args.x(), args.integer("axis1"), args.integer("axis2"));
     }},
    {"moveaxis", "x, source, destination",
     [](Args args) -> Object {
       return MoveAxis(args.x(), args.dims("source"), args.dims("destination"));
     }},
    {"broadcast_to", "x, shape",
     [](Args args) -> Object { return BroadcastTo(args.x(), args.dims("shape")); }},
    {"expand_dims", "x, axis",
     [](Args args) -> Object { return ExpandDims(args.x(), args.dims("axis")); }},
    {"squeeze",
     "x, axis=", [](Args args) -> Object { return Squeeze(args.x(), args.optional_dims("axis")); }},
    {"concat concatenate", "arrays, axis=", CallConcat},
    {"stack", "arrays, axis=",
     [](Args args) -> Object { return Stack(args.tensors("arrays"), args.integer("axis", 0)); }},
    {"split", "x, indices_or_sections, axis=", CallSplit},
    {"repeat", "x, repeats, axis=", CallRepeat},
    {"tile", "x, reps", [](Args args) -> Object { return Tile(args.x(), args.dims("reps")); }},
    {"flip",
     "x, axis=", [](Args args) -> Object { return Flip(args.x(), args.optional_dims("axis")); }},
    {"roll", "x, shift, axis=",
     [](Args args) -> Object {
       return Roll(args.x(), args.dims("shift"), args.optional_dims("axis"));
     }},
    {"pad", "x, pad_width, mode=, *, constant_values=", CallPad},
    {"tril", "x, k=", ByDiagonal<Tril>},
    {"triu", "x, k=", ByDiagonal<Triu>},
    {"diag", "x, k=", ByDiagonal<Diag>},

    {"take", "x, indices, axis=", CallTake},
    {"take_along_axis", "x, indices, axis=", CallTakeAlongAxis},
    {"one_hot", "x, num_classes, *, dtype=", CallOneHot},
});

}  // namespace

absl::Span<const FunctionRow> ShapeFunctions() { return kShapeRows; }

}  // namespace gradwire::language
