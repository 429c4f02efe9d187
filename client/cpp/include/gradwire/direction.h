// Directions to differentiate along.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "gradwire/sets.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

struct Tangent {
  // Each float tensor of a gradient set or a parameter set that isn't absent, under its own name.
  Tangent(const Set& set) : value(set) {}
  // The same, as `prefix.name`.
  Tangent(std::string prefix, const Set& set) : name(std::move(prefix)), value(set) {}
  // Of the parameter or the input that is bound to this name.
  Tangent(std::string bound_name, Tensor tensor)
      : name(std::move(bound_name)), value(std::move(tensor)) {}

  std::string name;
  std::variant<Set, Tensor> value;
};

// Written as `grads`, `{{"x", x}}` or `{grads, {"x", x}}`.
struct Direction {
  Direction(const Set& set) : tangents{set} {}
  Direction(std::initializer_list<Tangent> list) : tangents(list) {}
  Direction(const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) tangents.emplace_back(name, tensor);
  }

  // Several directions, for one pass. Each tangent has a new first axis, as has each derivative.
  static Direction Batch(Direction directions) {
    directions.is_batch = true;
    return directions;
  }

  std::vector<Tangent> tangents;
  bool is_batch = false;
};

}  // namespace gradwire::client
