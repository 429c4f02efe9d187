// Convolution and pooling.
#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "core/base/math.h"
#include "core/language/composites/convolution.h"
#include "core/language/composites/pooling.h"
#include "core/language/composites/sliding.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using language::ForEachAxis;
using language::Padding;
using language::Sliding;

int SpatialRank(const Operation& op) {
  const int rank = op[0].rank() - 2;
  if (rank >= 1 && rank <= language::kMaxSpatialAxes) return rank;
  Fail("expected a batch, channels and 1 to ", language::kMaxSpatialAxes, " spatial axes");
}

// An attribute with one number for each spatial axis.
Dims SpatialSetting(const Operation& op, const std::string& name, int64_t least) {
  const int rank = SpatialRank(op);
  const Dims given = op.Ints(name).value_or(Dims(rank, least));
  if (Count(given) != rank) Fail("expected ", rank, " ", name, ", found ", given.size());
  return ForEachAxis(given, rank, least, name);
}

Sliding SlidingOf(const Operation& op, const Dims& size) {
  return {ForEachAxis(size, SpatialRank(op), 1, "kernel size"), SpatialSetting(op, "strides", 1),
          SpatialSetting(op, "dilations", 1)};
}

Sliding SlidingOfKernel(const Operation& op) {
  if (op[1].rank() != op[0].rank()) Fail("expected a kernel with as many axes as the input");
  const Dims size = LastSizes(op[1].shape(), SpatialRank(op));
  if (op.Ints("kernel_shape").value_or(size) != size) Fail("kernel_shape is not the kernel's");
  return SlidingOf(op, size);
}

absl::string_view AutoPad(const Operation& op) {
  return op.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

bool KeepsSizes(const Operation& op) { return absl::StartsWith(AutoPad(op), "SAME"); }

// The odd element goes at the end only for SAME_UPPER. A negative total is all at the end.
void AddSides(const Operation& op, int64_t total, Padding& padding) {
  const int64_t shared = std::max<int64_t>(total, 0);
  padding.before.push_back(AutoPad(op) == "SAME_UPPER" ? shared / 2 : shared - shared / 2);
  padding.after.push_back(total - padding.before.back());
}

Padding GivenPadding(const Operation& op) {
  const int rank = SpatialRank(op);
  const Dims pads = op.Ints("pads").value_or(Dims(2 * rank, 0));
  if (Count(pads) != 2 * rank) Fail("expected ", 2 * rank, " pads, found ", pads.size());
  if (AutoPad(op) == "VALID") return {Dims(rank, 0), Dims(rank, 0)};
  return {ForEachAxis({pads.begin(), pads.begin() + rank}, rank, 0, "pad"),
          ForEachAxis(LastSizes(pads, rank), rank, 0, "pad")};
}

Padding PaddingOf(const Operation& op, const Sliding& sliding) {
  if (!KeepsSizes(op)) return GivenPadding(op);
  Padding padding;
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    const int64_t size = op[0].shape()[2 + axis];
    const int64_t last_start = RoundUp(size, sliding.stride[axis]) - sliding.stride[axis];
    AddSides(op, std::max<int64_t>(last_start + sliding.Span(axis) - size, 0), padding);
  }
  return padding;
}

Results LowerConv(Operation& op) {
  const Sliding sliding = SlidingOfKernel(op);
  const auto [before, after] = PaddingOf(op, sliding);
  const bool is_even = before == after;
  const Tensor x =
      is_even ? op[0] : PadOrCrop(op[0], Joined({{0, 0}, before}), Joined({{0, 0}, after}));
  return {Conv(x, op[1],
               {.bias = op.Optional(2),
                .stride = sliding.stride,
                .padding = is_even ? before : Dims{0},
                .dilation = sliding.dilation,
                .groups = op.Int("group", 1)})};
}

// What to take from each side of a transposed convolution of `sizes`, with its output padding.
Padding CroppingOf(const Operation& op, const Sliding& sliding, const Shape& sizes) {
  const int rank = sliding.rank();
  std::optional<Dims> wanted = op.Ints("output_shape");
  if (!wanted && !KeepsSizes(op)) return GivenPadding(op);
  if (wanted && Count(*wanted) != rank && Count(*wanted) != rank + 2) {
    Fail("expected an output_shape of ", rank, " sizes");
  }
  if (wanted) wanted = ForEachAxis(LastSizes(*wanted, rank), rank, 1, "output size");
  Padding padding;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = wanted ? (*wanted)[axis] : op[0].shape()[2 + axis] * sliding.stride[axis];
    AddSides(op, sizes[axis] - size, padding);
  }
  return padding;
}

Results LowerConvTranspose(Operation& op) {
  const Sliding sliding = SlidingOfKernel(op);
  const Tensor whole = ConvTranspose(
      op[0], op[1],
      {.stride = sliding.stride, .dilation = sliding.dilation, .groups = op.Int("group", 1)}, {0});
  const Dims added = SpatialSetting(op, "output_padding", 0);
  Shape sizes = LastSizes(whole.shape(), sliding.rank());
  for (int axis = 0; axis < sliding.rank(); ++axis) sizes[axis] += added[axis];
  const Padding cropping = CroppingOf(op, sliding, sizes);
  Padding change = {{0, 0}, {0, 0}};
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    change.before.push_back(-cropping.before[axis]);
    change.after.push_back(added[axis] - cropping.after[axis]);
  }
  const Tensor y = PadOrCrop(whole, change.before, change.after);
  if (!op.Has(2)) return {y};
  const Shape by_channel = Joined({{y.shape()[1]}, Shape(sliding.rank(), 1)});
  return {Binary(Elementwise::kAdd, y, Reshape(op[2], by_channel))};
}

language::PoolOptions PoolOptionsOf(const Operation& op) {
  if (!op.HasAttribute("kernel_shape")) Fail("it lacks the attribute 'kernel_shape'");
  const Sliding sliding = SlidingOf(op, SpatialSetting(op, "kernel_shape", 1));
  return {.size = sliding.size,
          .stride = sliding.stride,
          .dilation = sliding.dilation,
          .ceil_mode = op.Flag("ceil_mode") && AutoPad(op) == "NOTSET",
          .sides = PaddingOf(op, sliding)};
}

Results LowerMaxPool(Operation& op) {
  const Tensor& x = op[0];
  const language::PoolOptions options = PoolOptionsOf(op);
  if (op.output_count() == 1) return {MaxPool(x, options)};
  Tensor numbers = {Iota(op.graph(), x.shape()), DType::kInt64};
  if (op.Flag("storage_order")) {
    Dims reversed = AllAxes(x.rank());
    std::reverse(reversed.begin() + 2, reversed.end());
    numbers = Transpose(numbers.With(Iota(op.graph(), Transpose(x, reversed).shape())), reversed);
  }
  return {MaxPool(x, options), AtMaxima(x, numbers, options)};
}

constexpr auto kWindowRows = std::to_array<Operator>({
    {"AveragePool", 1, "x",
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     [](Operation& op) -> Results {
       return {AvgPool(op[0], PoolOptionsOf(op), op.Flag("count_include_pad"))};
     }},
    {"Conv", 1, "xx|x", "auto_pad dilations group kernel_shape pads strides", LowerConv},
    {"ConvTranspose", 1, "xx|x",
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     LowerConvTranspose},
    {"MaxPool", 1, "x", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     LowerMaxPool},
});

}  // namespace

absl::Span<const Operator> WindowOperators() { return kWindowRows; }

}  // namespace gradwire::onnx
