// Functions that depend on the order of the elements along an axis: scans and sorts.
#include <array>

#include "core/language/composites/scans.h"
#include "core/language/composites/sorting.h"
#include "core/language/composites/views.h"
#include "core/language/functions/library.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

template <Tensor (*Composite)(const Tensor&, int64_t)>
Object Scans(Args args) {
  const Tensor x = args.has("axis") ? args.x() : Ravel(args.x());
  const int64_t axis = args.integer("axis", 0);
  const std::optional<DType> dtype = args.dtype();
  return dtype ? AsType(Composite(Convert(x, {*dtype}), axis), *dtype) : Composite(x, axis);
}

template <Tensor Sorted::* Part>
Object Sorts(Args args) {
  const Tensor x = args.is_none("axis") ? Ravel(args.x()) : args.x();
  const Order order = args.flag("descending", false) ? Order::kDescending : Order::kAscending;
  return Sort(x, args.integer("axis", -1), order).*Part;
}

Object CallTopK(Args args) {
  const Order order = args.flag("largest", true) ? Order::kDescending : Order::kAscending;
  const Sorted top = Sort(args.x(), args.integer("axis", -1), order, args.integer("k"));
  return args.context().NewList(List::Kind::kTuple, std::array{top.values, top.indices});
}

// Every sort is stable, whatever `stable` says.
constexpr auto kOrderRows = std::to_array<FunctionRow>({
    {"cumsum", "x, axis=, dtype=", Scans<CumSum>},
    {"cumprod", "x, axis=, dtype=", Scans<CumProd>},
    {"sort", "x, axis=, *, descending=, stable=", Sorts<&Sorted::values>},
    {"argsort", "x, axis=, *, descending=, stable=", Sorts<&Sorted::indices>},
    {"top_k", "x, k, axis=, largest=", CallTopK},
});

}  // namespace

absl::Span<const FunctionRow> OrderFunctions() { return kOrderRows; }

}  // namespace gradwire::language
