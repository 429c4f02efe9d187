#include "core/compiler/overlap.h"

#include <algorithm>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

// The lowest and the highest coordinate of a piece along each axis.
struct Box {
  Dims low;
  Dims high;
};

Box BoxOf(const Window& window, const Shape& sizes) {
  Box box;
  for (int axis = 0; axis < Count(sizes); ++axis) {
    const int64_t start = window.starts[axis];
    const int64_t end = start + (sizes[axis] - 1) * window.steps[axis];
    box.low.push_back(std::min(start, end));
    box.high.push_back(std::max(start, end));
  }
  return box;
}

bool CanBeCutApart(absl::Span<Box> boxes, int axis) {
  if (boxes.size() <= 1) return true;
  if (axis == Count(boxes[0].low)) return false;
  absl::c_sort(boxes, [&](const Box& a, const Box& b) { return a.low[axis] < b.low[axis]; });
  while (!boxes.empty()) {
    int64_t high = boxes[0].high[axis];
    size_t count = 1;
    for (; count < boxes.size() && boxes[count].low[axis] <= high; ++count) {
      high = std::max(high, boxes[count].high[axis]);
    }
    if (!CanBeCutApart(boxes.first(count), axis + 1)) return false;
    boxes.remove_prefix(count);
  }
  return true;
}

}  // namespace

bool AreDisjoint(const Graph& graph, const Node& assembly, int first) {
  std::vector<Box> boxes;
  for (int i = first; i < Count(assembly.operands); ++i) {
    boxes.push_back(BoxOf(assembly.windows[i], graph.node(assembly.operands[i]).type.shape));
  }
  return CanBeCutApart(absl::MakeSpan(boxes), 0);
}

}  // namespace gradwire
