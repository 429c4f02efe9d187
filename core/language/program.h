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
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

namespace language {
class Prelude;
}

// A number or boolean that is known at compile time.
using Constant = std::variant<bool, int64_t, double>;

// The constant `training`, which switches the layers of a model.
std::optional<bool> TrainingOf(const std::map<std::string, Constant>& constants);

// An input that decides a shape is part of a plan's key, so it must be small.
inline constexpr int64_t kMaxDecidingBytes = int64_t{1} << 20;

// What a model before a program's text shows of itself. All empty for a text alone.
struct ModelInterface {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // The names whose contents decide shapes, so that unrolling needs them.
  absl::flat_hash_set<std::string> deciding_inputs;
  // For each running statistic, the output that is its next value in training.
  std::map<std::string, std::string> training_updates;
};

// What a call offers for a program's free names. A name may have dots, and may go unused.
struct Scope {
  absl::flat_hash_map<std::string, TensorType> tensors;
  std::map<std::string, Constant> constants;
  // Of `tensors`: the float64 scalars that, like literals, take the type of what they meet.
  absl::flat_hash_set<std::string> numbers;
  // Of `tensors`: the entries of gradient sets, of which `weight` can be asked.
  absl::flat_hash_set<std::string> weighted;
  // Of `tensors`: the bytes of those that decide shapes.
  absl::flat_hash_map<std::string, absl::string_view> contents;
  bool notes_places = false;  // Whether to fill Trace::places.
};

// A program, unrolled for one scope.
struct Trace {
  struct Input {
    std::string name;
    Value value;
  };
  // Where the nodes from the last place's `end` up to this one's are written.
  struct Place {
    NodeId end = 0;
    int32_t line = 0;
    int32_t column = 0;
  };

  std::unique_ptr<Graph> graph;
  // The scope's tensors that the program read. Each is an input of the graph, numbered by
  // value.node().index.
  std::vector<Input> inputs;
  // One more input, an int64 scalar, where the program draws random numbers.
  std::optional<Value> seed;
  std::vector<Value> outputs;  // In the order asked for.
  int64_t steps = 0;           // The work that unrolling took.
  std::vector<Place> places;   // Nodes past the last only convert the outputs.
};

// A float64 value that all the parameters of a set contribute to.
struct SetReduction {
  // Of one scalar from each parameter, or of the products of several tensors' elements.
  enum class Kind : uint8_t { kSum, kMax, kGram };

  Kind kind = Kind::kSum;
  std::vector<Value> operands;
  Value result;  // An input of the graph, which comes after the operands.
  std::string place;
};

// What ties the graph of one parameter's entries to the whole set.
struct SetLinks {
  struct Mean {
    Value value;
    std::vector<Value> weights;  // Those of `SetLinks::weights` whose sum it divides by, if any.
  };

  std::vector<SetReduction> reductions;  // In the graph's order.
  std::vector<Trace::Input> weights;     // Float64 inputs, under their gradient sets' names.
  std::vector<Mean> means;
};

// An expression of sets, unrolled for one parameter's entries. The outputs are not rounded: a
// 16-bit one is float32, and one made from numbers alone is float64.
struct EntryTrace : Trace {
  SetLinks links;
};

// Parsed text. Immutable and thread-safe. Errors are INVALID_ARGUMENT with the line, the column
// and the source line, or RESOURCE_EXHAUSTED past a limit.
class Program {
 public:
  // The text can read a prelude's outputs, as it does the names that a call binds.
  static absl::StatusOr<std::shared_ptr<const Program>> Parse(
      absl::string_view text, std::shared_ptr<const language::Prelude> prelude = nullptr);

  virtual ~Program() = default;

  // The model's outputs, and then the top-level variables in the order of their first assignment.
  // Each can be an output.
  virtual const std::vector<std::string>& variables() const = 0;
  virtual const ModelInterface& model() const = 0;

  virtual absl::StatusOr<Trace> Unroll(const Scope& scope,
                                       absl::Span<const std::string> outputs) const = 0;
  // As an expression of sets. An output may also be a name of the scope, or empty for the value of
  // the last line.
  virtual absl::StatusOr<EntryTrace> UnrollEntry(const Scope& scope,
                                                 absl::Span<const std::string> outputs) const = 0;

  // `message` with the line and the column before it, and the source line and a caret after it.
  virtual std::string Annotate(const std::string& message, const Trace::Place& place) const = 0;
};

// The names of the built-in functions, sorted.
std::vector<std::string> FunctionNames();

}  // namespace gradwire
