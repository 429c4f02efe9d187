#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "core/language/program.h"
#include "core/language/runtime/object.h"

namespace gradwire::language {

// A call's tensors and constants, by name. A tensor becomes an input of the graph when first read.
class Bindings {
 public:
  // Both must outlive this.
  Bindings(const Scope& scope, Graph& graph);

  // A tensor, a constant, or else a prefix of dotted names.
  std::optional<Object> Find(absl::string_view name);
  // Binds a value that was computed, in place of whatever has the name.
  void Define(const std::string& name, const Tensor& value);
  // Sorted.
  const std::vector<absl::string_view>& names() const;
  // Whether Find would find something. Reads nothing.
  bool Knows(absl::string_view name) const;
  // Says what is bound instead, and suggests one of those names or of `others`.
  [[noreturn]] void FailUnbound(absl::string_view name,
                                std::vector<absl::string_view> others = {}) const;

  // The total weight of the gradient set that `entry` was read from.
  Tensor WeightOf(const Tensor& entry, SetLinks& links);

  std::vector<Trace::Input> TakeInputs() { return std::move(inputs_); }

 private:
  std::optional<Prefix> FindPrefix(absl::string_view name) const;

  const Scope& scope_;
  Graph& graph_;
  std::deque<std::string> defined_;
  // Sorted when next read, so that many definitions take one sort.
  mutable std::vector<absl::string_view> names_;
  mutable bool is_sorted_ = false;
  absl::flat_hash_map<absl::string_view, Object> values_;
  std::vector<Trace::Input> inputs_;
  absl::flat_hash_map<NodeId, absl::string_view> weighted_;  // Names, by their inputs.
};

}  // namespace gradwire::language
