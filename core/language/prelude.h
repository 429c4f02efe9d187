#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/language/program.h"
#include "core/language/syntax/source.h"

namespace gradwire::language {

class Context;

// A model from another format, which runs before a program's text. Immutable and thread-safe.
class Prelude {
 public:
  virtual ~Prelude() = default;

  virtual const ModelInterface& interface() const = 0;
  // Defines the interface's outputs among the context's bindings, and in training its updates too.
  // Throws GraphError.
  virtual void Run(Context& context) const = 0;
  // For messages: "Conv node 'stem'".
  virtual std::string DescribeStep(int step) const = 0;
  // Roughly the memory that it holds.
  virtual int64_t footprint_bytes() const = 0;

  // A model has no text, so its steps lie along a line 0.
  static Location LocationOf(int step) { return {.line = 0, .column = step}; }
  static std::optional<int> StepAt(Location location) {
    return location.line == 0 ? std::optional(location.column) : std::nullopt;
  }
};

}  // namespace gradwire::language
