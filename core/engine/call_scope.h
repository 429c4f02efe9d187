#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/engine/call.h"
#include "core/engine/call_plan.h"
#include "core/language/program.h"

namespace gradwire {

// The names that a call binds: their types for the program, and where their values are.
struct CallScope {
  Scope scope;
  absl::flat_hash_map<std::string, Source> sources;
};

// Refuses a name that is bound twice, unless an input overrides a parameter.
absl::StatusOr<CallScope> ResolveNames(const BoundCall& bound);

}  // namespace gradwire
