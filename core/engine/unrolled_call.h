// The first half of every computing call: its program as a graph, whose inputs are wired to the
// call's arguments.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/autodiff/lineage.h"
#include "core/engine/bound_call.h"
#include "core/engine/call_scope.h"
#include "core/language/program.h"

namespace gradwire {

// Identifies a parameter or an input, however many names it is bound under.
using TensorId = std::tuple<Source::Kind, int, int>;

inline TensorId IdOf(const Source& source) { return {source.kind, source.index, source.position}; }

// Its methods may throw GraphError.
class UnrolledCall {
 public:
  // `names` are the call's own, from ResolveNames. `variables` are distinct.
  static absl::StatusOr<UnrolledCall> Create(const Call& call, CallScope names,
                                             absl::Span<const std::string> variables);

  Graph& graph() const { return *trace_.graph; }
  const CallScope& names() const { return names_; }
  const Trace& trace() const { return trace_; }
  // For the transformations of the graph. Null unless the scope notes places.
  Lineage* lineage() const { return lineage_.get(); }
  // One of those that it was unrolled for.
  Value variable(absl::string_view name) const { return variables_.at(name); }

  // One for each of the graph's inputs.
  const std::vector<Source>& sources() const { return sources_; }
  const Source& SourceOf(Value input) const { return sources_[input.node().index]; }
  void SetSource(Value input, Source source);
  Value AddInput(TensorType type, Source source);
  bool draws_random_numbers() const;

 private:
  UnrolledCall() = default;

  CallScope names_;
  Trace trace_;
  std::unique_ptr<Lineage> lineage_;
  absl::flat_hash_map<std::string, Value> variables_;
  std::vector<Source> sources_;
};

// The value of an input. `seed` must last as long as the result.
Argument ArgumentAt(const BoundCall& bound, const Source& source, const int64_t& seed);
// The call's own, or else a new one.
int64_t SeedOf(const Call& call);

}  // namespace gradwire
