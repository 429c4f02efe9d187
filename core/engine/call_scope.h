#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/engine/bound_call.h"
#include "core/engine/call.h"
#include "core/language/program.h"

namespace gradwire {

// Where in a call one of its plan's arguments is.
struct Source {
  enum class Kind : uint8_t {
    kParameter,    // At `position` of binding `index`.
    kAccumulator,  // At `position` of target `index`.
    kInput,        // Input `index`.
    kSeed,
    kCotangent,
    kTangent,   // Tangent `index`.
    kResidual,  // The tape's residual `index`.
    kUnread,    // Nothing reads it. The plan has bytes for it.
    kDoubleNumbers,
    kFloatNumbers,
  };

  Kind kind = Kind::kInput;
  int index = 0;
  int position = 0;
};

// The names that a call binds: their types for the program, and where their values are.
struct CallScope {
  Scope scope;
  absl::flat_hash_map<std::string, Source> sources;
};

// Refuses a name that is bound twice, unless an input overrides a parameter.
absl::StatusOr<CallScope> ResolveNames(const BoundCall& bound);

}  // namespace gradwire
