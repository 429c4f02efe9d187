#include "core/compiler/shared_scalars.h"

#include "absl/algorithm/container.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

// The work on one tensor may itself end in a few results, such as an optimizer's moments.
constexpr int kMaxOwnEnds = 4;

// Numbers the places where the scalar work that depends on a node ends: a result, a loop that reads
// it, or a shared scalar. Holds no more than it takes to see that there are too many.
using Ends = absl::InlinedVector<int, kMaxOwnEnds + 1>;

}  // namespace

void MarkSharedScalars(const Graph& graph, absl::Span<const Task> copies,
                       std::vector<NodeFacts>& facts) {
  std::vector<Ends> ends(graph.size());
  const auto pass_back = [&](const Ends& from, NodeId to) {
    if (facts[to].role != NodeFacts::Role::kLazy || graph.node(to).type.element_count() > 1) return;
    for (const int end : from) {
      if (Count(ends[to]) <= kMaxOwnEnds && !absl::c_linear_search(ends[to], end)) {
        ends[to].push_back(end);
      }
    }
  };

  int next_end = 0;
  for (const Task& copy : copies) pass_back({next_end++}, copy.reads[0].base);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    facts[id].is_shared = Count(ends[id]) > kMaxOwnEnds;
    if (facts[id].is_shared || ends[id].empty()) ends[id] = {next_end++};
    // Each piece of an assembly is a loop of its own.
    const bool has_pieces = graph.node(id).op == Op::kAssemble;
    for (const View& read : facts[id].reads) {
      pass_back(has_pieces ? Ends{next_end++} : ends[id], read.base);
    }
  }
}

}  // namespace gradwire
