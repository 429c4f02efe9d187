// The graph language's entry points: text to a program, and a program to a graph of primitives.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// A number or boolean that is known at compile time.
using Constant = std::variant<bool, int64_t, double>;

// What a call offers for a program's free names. A name may have dots, and may go unused.
struct Scope {
  absl::flat_hash_map<std::string, TensorType> tensors;
  std::map<std::string, Constant> constants;
};

// A program, unrolled for one scope.
struct Trace {
  struct Input {
    std::string name;
    Value value;
  };

  std::unique_ptr<Graph> graph;
  // The scope's tensors that the program read. Each is an input of the graph, numbered by
  // value.node().index.
  std::vector<Input> inputs;
  // One more input, an int64 scalar, where the program draws random numbers.
  std::optional<Value> seed;
  std::vector<Value> outputs;  // In the order asked for.
};

// Parsed text. Immutable and thread-safe. Errors are INVALID_ARGUMENT with the line, the column
// and the source line, or RESOURCE_EXHAUSTED past a limit.
class Program {
 public:
  static absl::StatusOr<std::shared_ptr<const Program>> Parse(absl::string_view text);

  virtual ~Program() = default;

  // The top-level variables, in the order of their first assignment. Each can be an output.
  virtual const std::vector<std::string>& variables() const = 0;

  virtual absl::StatusOr<Trace> Unroll(const Scope& scope,
                                       absl::Span<const std::string> outputs) const = 0;
};

// The names of the built-in functions, sorted.
std::vector<std::string> FunctionNames();

}  // namespace gradwire
