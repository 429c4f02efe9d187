#include "core/cpu/prefetching.h"

#include <algorithm>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/math.h"

namespace gradwire::cpu {
namespace {

using Kind = Operation::Kind;

// Smaller tensors are likely to be in a core's own cache already.
constexpr int64_t kMinPoints = 1 << 17;
constexpr int64_t kUsualDistance = 2048;
constexpr int64_t kMostDistance = 1 << 15;

// How many points on a tile lies that will be reached soon, and for the first time.
int64_t DistanceOf(const TileProgram& program) {
  const Tiling& tiling = program.tiling;
  const int64_t block_points = tiling.block_rows * tiling.columns;
  if (program.per_tile.size() > 1 && block_points <= kMostDistance) return block_points;
  const bool has_short_spans = tiling.span_columns < std::min(tiling.columns, 2 * kUsualDistance);
  return has_short_spans ? tiling.columns : kUsualDistance;
}

// The distinct views that tiles go through in order, at a strand's pace.
std::vector<int> FindStreams(const TileProgram& program) {
  std::vector<int> streams;
  for (const Stage& stage : program.per_tile) {
    for (const Operation& operation : stage) {
      const bool is_plain_load = operation.kind == Kind::kLoad && operation.operands.empty();
      if (!is_plain_load && (operation.kind != Kind::kAim || program.streams)) continue;
      const View& view = program.views[operation.view];
      const bool is_new =
          absl::c_none_of(streams, [&](int id) { return program.views[id] == view; });
      if (is_new && view.stride() == 1 && view.element_bytes() == sizeof(float)) {
        streams.push_back(operation.view);
      }
    }
  }
  return streams;
}

}  // namespace

void AddPrefetching(TileProgram& program) {
  const Tiling& tiling = program.tiling;
  if (tiling.rows * tiling.columns < kMinPoints) return;

  Stage* stage = nullptr;
  Operation* strand = nullptr;
  for (Stage& candidates : program.per_tile) {
    for (Operation& operation : candidates) {
      if (operation.kind != Kind::kStrand) continue;
      if (strand != nullptr && operation.immediate <= strand->immediate) continue;
      stage = &candidates;
      strand = &operation;
    }
  }
  if (strand == nullptr) return;

  const std::vector<int> streams = FindStreams(program);
  Stage look_aheads;
  const int gaps = Count(strand->links) - 1;
  // From the last to the first, so that inserting one doesn't move the places of the others.
  for (int i = Count(streams) - 1; i >= 0; --i) {
    const int address = Count(program.registers);
    program.registers.push_back({.is_pinned = true});
    look_aheads.push_back({.kind = Kind::kLookAhead,
                           .result = address,
                           .view = streams[i],
                           .immediate = DistanceOf(program)});
    strand->links.insert(strand->links.begin() + 1 + gaps * i / Count(streams),
                         {FindLink(Link::Kind::kPrefetch), address});
  }
  stage->insert(stage->begin(), look_aheads.begin(), look_aheads.end());
}

}  // namespace gradwire::cpu
