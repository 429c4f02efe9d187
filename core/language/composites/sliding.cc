#include "core/language/composites/sliding.h"

#include <algorithm>

#include "core/base/math.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

// Whether the windows lie side by side, so that views can reach them.
bool Tiles(const Sliding& sliding) {
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    if (sliding.size[axis] == 1) continue;
    if (sliding.stride[axis] != sliding.size[axis] || sliding.dilation[axis] != 1) return false;
  }
  return true;
}

// The part of the images that tiling windows cover, and how to see its patches.
struct Tiling {
  Tiling(const Sliding& sliding, const Shape& places, int64_t batch, int64_t channels)
      : window(WholeWindow(sliding.rank() + 2)),
        covered{batch},
        split{batch},
        to_patches(AllAxes(2 * sliding.rank() + 2)),
        from_patches(to_patches) {
    const int rank = sliding.rank();
    for (int axis = 0; axis < rank; ++axis) {
      if (sliding.size[axis] == 1) window.steps[1 + axis] = sliding.stride[axis];
      covered.push_back(places[axis] * sliding.size[axis]);
      split.insert(split.end(), {places[axis], sliding.size[axis]});
      to_patches[1 + axis] = 1 + 2 * axis;
      to_patches[1 + rank + axis] = 2 + 2 * axis;
    }
    covered.push_back(channels);
    split.push_back(channels);
    for (int axis = 0; axis < Count(to_patches); ++axis) from_patches[to_patches[axis]] = axis;
  }

  Window window;
  Shape covered;
  Shape split;  // `covered`, with each spatial axis as a place and a position in the window.
  Dims to_patches;
  Dims from_patches;
};

// The row of the images that each element of each window is: (batch, places..., size...).
Value RowNumbers(Graph& graph, const Sliding& sliding, const Shape& places, int64_t batch,
                 const Shape& spatial) {
  const int rank = sliding.rank();
  const Value corners =
      Slice(Iota(graph, Joined({{batch}, spatial})),
            {Dims(rank + 1, 0), Joined({{1}, sliding.stride})}, Joined({{batch}, places}));
  const Value offsets =
      Slice(Iota(graph, spatial), {Dims(rank, 0), sliding.dilation}, sliding.size);
  return Reshape(corners, Joined({corners.shape(), Shape(rank, 1)})) + offsets;
}

}  // namespace

Dims ForEachAxis(const Dims& given, int count, int64_t least, absl::string_view name) {
  if (given.size() != 1 && Count(given) != count) {
    Fail("expected one ", name, ", or one for each of ", count, " spatial axes, found ",
         ShapeToString(given));
  }
  for (const int64_t number : given) {
    if (number < least || number > kMaxElements) {
      Fail("expected a ", name, " from ", least, " to ", kMaxElements, ", found ", number);
    }
  }
  return given.size() == 1 ? Dims(count, given[0]) : given;
}

int64_t Sliding::Span(int axis) const {
  CheckShape({size[axis], dilation[axis]});
  return (size[axis] - 1) * dilation[axis] + 1;
}

Shape Sliding::Places(const Shape& spatial, const Padding& padding) const {
  Shape padded;
  Shape spans;
  Shape places;
  for (int axis = 0; axis < rank(); ++axis) {
    padded.push_back(spatial[axis] + padding.before[axis] + padding.after[axis]);
    spans.push_back(Span(axis));
    places.push_back(padded[axis] < spans[axis] ? 0
                                                : (padded[axis] - spans[axis]) / stride[axis] + 1);
  }
  if (std::find(places.begin(), places.end(), 0) != places.end()) {
    Fail("expected spatial sizes that hold a window of ", ShapeToString(spans), ", found ",
         ShapeToString(padded), " with the padding");
  }
  return places;
}

std::vector<Value> TapsOf(Value x, const Sliding& sliding) {
  const Shape leading(x.shape().begin(), x.shape().end() - sliding.rank());
  const Dims none(sliding.rank(), 0);
  const Shape shape =
      Joined({leading, sliding.Places(LastSizes(x.shape(), sliding.rank()), {none, none})});
  std::vector<Value> taps;
  for (int64_t tap = 0; tap < ElementCount(sliding.size); ++tap) {
    Window window{Dims(x.rank(), 0), Joined({Dims(leading.size(), 1), sliding.stride})};
    for (int64_t axis = sliding.rank() - 1, rest = tap; axis >= 0; rest /= sliding.size[axis--]) {
      window.starts[leading.size() + axis] = rest % sliding.size[axis] * sliding.dilation[axis];
    }
    taps.push_back(Slice(x, window, shape));
  }
  return taps;
}

Tensor PadImages(const Tensor& images, const Padding& padding, const Tensor& fill) {
  const Dims none(padding.before.size(), 0);
  if (padding.before == none && padding.after == none) return images;
  return PadWith(images, {Joined({{0}, padding.before, {0}}), Joined({{0}, padding.after, {0}})},
                 fill);
}

Value Unfold(Value images, const Sliding& sliding) {
  const int64_t batch = images.shape().front();
  const int64_t channels = images.shape().back();
  const Shape spatial(images.shape().begin() + 1, images.shape().end() - 1);
  const Dims none(sliding.rank(), 0);
  const Shape places = sliding.Places(spatial, {none, none});
  if (Tiles(sliding)) {
    const Tiling tiling(sliding, places, batch, channels);
    return Transpose(Reshape(Slice(images, tiling.window, tiling.covered), tiling.split),
                     tiling.to_patches);
  }
  return Gather(Reshape(images, {batch * ElementCount(spatial), channels}),
                RowNumbers(images.graph(), sliding, places, batch, spatial));
}

Value Fold(Value patches, const Sliding& sliding, const Shape& spatial) {
  Graph& graph = patches.graph();
  const int64_t batch = patches.shape().front();
  const int64_t channels = patches.shape().back();
  const Shape places(patches.shape().begin() + 1, patches.shape().begin() + 1 + sliding.rank());
  const Shape shape = Joined({{batch}, spatial, {channels}});
  CheckShape(shape);
  if (Tiles(sliding)) {
    const Tiling tiling(sliding, places, batch, channels);
    return Assemble(shape, {Reshape(Transpose(patches, tiling.from_patches), tiling.covered)},
                    {tiling.window});
  }
  const Value zeros =
      Full(graph, {patches.dtype(), {batch * ElementCount(spatial), channels}}, 0.0);
  const Value rows = RowNumbers(graph, sliding, places, batch, spatial);
  return Reshape(Scatter(Combiner::kSum, zeros, rows, patches), shape);
}

}  // namespace gradwire::language
