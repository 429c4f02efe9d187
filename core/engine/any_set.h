// Treats parameter sets and gradient sets alike.
#pragma once

#include <cstdint>
#include <memory>
#include <variant>

#include "core/engine/gradient_set.h"
#include "core/engine/parameter_set.h"
#include "core/sets/table.h"

namespace gradwire {

using AnySet = std::variant<ParametersRef, GradientsRef>;

// One state of a set of either kind.
struct SetSnapshot {
  static SetSnapshot Of(const AnySet& set);

  Cell CellAt(int position) const;

  SchemaRef schema;
  // One of the two is null.
  std::shared_ptr<const ParameterState> parameters;
  std::shared_ptr<const GradientState> gradients;
};

std::shared_ptr<SharedObject> ObjectOf(const AnySet& set);

}  // namespace gradwire
