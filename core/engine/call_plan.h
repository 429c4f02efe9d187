#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/device/device.h"
#include "core/engine/bound_call.h"
#include "core/engine/call_scope.h"
#include "core/engine/engine.h"
#include "core/engine/unrolled_call.h"

namespace gradwire {

// Which of the plan's outputs holds a result.
using Slot = int;
inline constexpr Slot kAbsent = -1;

// A compiled call, and how it is wired to the calls that share its key. Immutable.
struct CallPlan {
  struct Update {
    int position = 0;
    Slot slot = kAbsent;
  };
  struct Target {
    Slot weight = kAbsent;  // A float64 scalar, where the weight is a variable.
    std::vector<Slot>
        entries;  // By position: weight * gradient, plus a dense entry of the accumulator.
    std::vector<Slot> rows;  // By position: where that is sparse, the numbers of its rows.
  };

  std::unique_ptr<Executable> executable;
  std::vector<Source> sources;
  std::vector<TensorType> slot_types;
  std::map<int, std::string> unread_bytes;  // Stand-ins for such inputs.
  bool draws_random_numbers = false;

  // Each is parallel to the call's list.
  std::vector<Slot> outputs;
  std::vector<Slot> output_tangents;  // With a direction and no backward pass.
  std::vector<Update> updates;
  std::vector<Target> targets;
  std::vector<Slot> input_gradients;
  Slot example_norms = kAbsent;
  Slot any_non_finite = kAbsent;  // A bool scalar, where the call checks for that.

  // For a tape.
  std::vector<std::string> variables;
  std::vector<NodeId> residual_nodes;
  std::vector<Slot> residuals;

  // `seed` must last as long as the result.
  absl::InlinedVector<Argument, 16> Arguments(const BoundCall& bound, const int64_t& seed) const;
  int64_t footprint_bytes() const;
};

// A whole call, before it is compiled.
struct CallGraph {
  UnrolledCall unrolled;
  std::vector<Value> outputs;  // By slot.
  CallPlan plan;               // With no executable.
};

// A graph for blame knows where each node is written. It neither reads nor records a tape's values.
enum class Purpose : uint8_t { kRun, kBlame };

// Unrolls and differentiates. Finds every mistake that depends only on the call's key.
absl::StatusOr<CallGraph> BuildCallGraph(const BoundCall& bound, Purpose purpose);

// The same, compiled and loaded.
absl::StatusOr<std::shared_ptr<const CallPlan>> PlanCall(Engine& engine, const BoundCall& bound,
                                                         CallStats& stats);

}  // namespace gradwire
