#include "core/compiler/small_assembly.h"

#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/compiler/overlap.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using Pieces = std::vector<Value>;

// Below this, more launches could cost more than the copies do.
constexpr int64_t kMinShrunkElements = 8192;
constexpr int64_t kMinShrinkage = 4;
// Of the work that is then done once more, in ElementwiseInfo's units. It bounds the recursion too.
constexpr int kMaxCost = 8;

class Shrinker {
 public:
  Shrinker(const Node& assembly, ViewTable& views, AddElementwise add)
      : assembly_(assembly), shape_(assembly.type.shape), views_(views), add_(add) {}

  // The assembly, with these pieces in place of its own.
  std::optional<Value> Of(const Pieces& pieces) {
    if (!IsAccepted(Accepts::kComputeTypes, pieces[0].dtype()) ||
        !absl::c_all_of(pieces, [&](Value x) { return StridesOf(x).has_value(); })) {
      return std::nullopt;
    }
    Shape small(shape_.size(), 1);  // Less the axes that are only broadcast.
    Shape common = small;           // Less the axes that are cut, too.
    bool varies_where_cut = false;
    for (int axis = 0; axis < Count(shape_); ++axis) {
      const bool varies = absl::c_any_of(pieces, [&](Value x) { return Varies(x, axis); });
      const bool is_cut = IsCut(pieces, axis);
      if (varies || is_cut) small[axis] = shape_[axis];
      if (varies && !is_cut) common[axis] = shape_[axis];
      varies_where_cut |= varies && is_cut;
    }

    const auto is_like_first = [&](Value x) {
      return views_.Of(Corner(x, common).id()) == views_.Of(Corner(pieces[0], common).id());
    };
    if (!varies_where_cut && IsTiled(pieces) && absl::c_all_of(pieces, is_like_first)) {
      return BroadcastTo(Corner(pieces[0], common), shape_);
    }
    if (ElementCount(small) <= ElementCount(shape_) / kMinShrinkage) return Shrunk(pieces, small);
    return IsTiled(pieces) ? OfOperands(pieces) : std::nullopt;
  }

 private:
  std::optional<Dims> StridesOf(Value x) { return views_.Of(x.id()).layout.StridesFor(x.shape()); }

  bool Varies(Value x, int axis) {
    return x.node().op != Op::kFull && StridesOf(x).value()[axis] != 0;
  }

  // A flip counts, since it also moves elements along the axis.
  bool IsCut(const Pieces& pieces, int axis) const {
    for (int i = 0; i < Count(pieces); ++i) {
      if (pieces[i].shape()[axis] < shape_[axis] || assembly_.windows[i].steps[axis] < 0)
        return true;
    }
    return false;
  }

  // Whether each element is in exactly one piece.
  bool IsTiled(const Pieces& pieces) const {
    int64_t left = ElementCount(shape_);
    for (const Value piece : pieces) {
      left -= piece.element_count();
      if (left < 0) return false;
    }
    return left == 0 && AreDisjoint(pieces[0].graph(), assembly_, 0);
  }

  Value Shrunk(Pieces pieces, const Shape& small) const {
    for (Value& piece : pieces) {
      Shape own = piece.shape();
      for (int axis = 0; axis < Count(own); ++axis) own[axis] = std::min(own[axis], small[axis]);
      piece = Corner(piece, own);
    }
    return BroadcastTo(Assemble(small, pieces, assembly_.windows), shape_);
  }

  std::optional<Value> OfOperands(const Pieces& pieces) {
    Graph& graph = pieces[0].graph();
    const NodeId base = views_.Of(pieces[0].id()).base;
    Node node = graph.node(base);
    if (node.op != Op::kElementwise || node.Is(Elementwise::kCopy) ||
        node.Is(Elementwise::kCheckIndex)) {
      return std::nullopt;
    }
    cost_ += std::max(InfoOf(node.elementwise).cost, 1);
    if (cost_ > kMaxCost) return std::nullopt;
    Pieces operands;
    for (const NodeId operand : node.operands) {
      Pieces parts;
      for (const Value piece : pieces) {
        if (views_.Of(piece.id()).base != base) return std::nullopt;
        const std::optional<Value> part = ViewedLike({&graph, operand}, piece, views_);
        if (!part) return std::nullopt;
        parts.push_back(*part);
      }
      const std::optional<Value> assembled = Of(parts);
      if (!assembled) return std::nullopt;
      operands.push_back(*assembled);
    }
    node.type.shape = shape_;
    return add_(node, operands);
  }

  const Node& assembly_;
  const Shape& shape_;
  ViewTable& views_;
  AddElementwise add_;
  int cost_ = 0;
};

}  // namespace

std::optional<Value> FromSmallAssemblies(Value assembly, ViewTable& views, AddElementwise add) {
  if (assembly.element_count() < kMinShrunkElements) return std::nullopt;
  Pieces pieces;
  for (const NodeId piece : assembly.node().operands) pieces.emplace_back(&assembly.graph(), piece);
  return Shrinker(assembly.node(), views, add).Of(pieces);
}

}  // namespace gradwire
