#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/device/device.h"
#include "core/engine/bound_call.h"
#include "core/engine/engine.h"

namespace gradwire {

// Where in a call one of its plan's arguments is.
struct Source {
  enum class Kind : uint8_t {
    kParameter,    // At `position` of binding `index`.
    kAccumulator,  // At `position` of target `index`.
    kInput,        // Input `index`.
    kSeed,
    kCotangent,
    kDoubleWeights,
    kFloatWeights,
  };

  Kind kind = Kind::kInput;
  int index = 0;
  int position = 0;
};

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
  bool draws_random_numbers = false;

  // Each is parallel to the call's list.
  std::vector<Slot> outputs;
  std::vector<Update> updates;
  std::vector<Target> targets;
  std::vector<Slot> input_gradients;

  int64_t footprint_bytes() const;
};

// Unrolls, differentiates and compiles. Finds every mistake that depends only on the call's key.
absl::StatusOr<std::shared_ptr<const CallPlan>> PlanCall(Engine& engine, const BoundCall& bound,
                                                         CallStats& stats);

}  // namespace gradwire
