#include "core/language/runtime/bindings.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/language/error.h"

namespace gradwire::language {

Bindings::Bindings(const Scope& scope, Graph& graph) : scope_(scope), graph_(graph) {
  for (const auto& [name, type] : scope.tensors) names_.emplace_back(name);
  for (const auto& [name, constant] : scope.constants) {
    if (scope.tensors.contains(name)) Fail(Quote(name), " is bound as a tensor and as a constant");
    names_.emplace_back(name);
    values_.emplace(name, FromConstant(constant));
  }
}

void Bindings::Define(const std::string& name, const Tensor& value) {
  names_.emplace_back(defined_.emplace_back(name));
  is_sorted_ = false;
  values_.insert_or_assign(names_.back(), value);
}

const std::vector<absl::string_view>& Bindings::names() const {
  if (!std::exchange(is_sorted_, true)) std::sort(names_.begin(), names_.end());
  return names_;
}

std::optional<Object> Bindings::Find(absl::string_view name) {
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  const auto tensor = scope_.tensors.find(name);
  if (tensor == scope_.tensors.end()) return FindPrefix(name);
  const Value input = graph_.AddInput(tensor->second);
  inputs_.push_back({tensor->first, input});
  if (scope_.weighted.contains(name)) weighted_.emplace(input.id(), tensor->first);
  const Tensor value = scope_.numbers.contains(name) ? WeakFloat(input) : FromStored(input);
  return values_.emplace(tensor->first, value).first->second;
}

Tensor Bindings::WeightOf(const Tensor& entry, SetLinks& links) {
  const auto name = weighted_.find(entry.value.id());
  if (name == weighted_.end()) {
    Fail("expected the name of a gradient set, since nothing else has a total weight");
  }
  for (const Trace::Input& weight : links.weights) {
    if (weight.name == name->second) return WeakFloat(weight.value);
  }
  links.weights.push_back({std::string(name->second), graph_.AddInput({DType::kFloat64, {}})});
  return WeakFloat(links.weights.back().value);
}

bool Bindings::Knows(absl::string_view name) const {
  return std::binary_search(names().begin(), names().end(), name) || FindPrefix(name).has_value();
}

std::optional<Prefix> Bindings::FindPrefix(absl::string_view name) const {
  const std::string start = absl::StrCat(name, ".");
  const auto next = std::lower_bound(names().begin(), names().end(), absl::string_view(start));
  if (next == names().end() || !absl::StartsWith(*next, start)) return std::nullopt;
  return Prefix{next->substr(0, name.size())};
}

void Bindings::FailUnbound(absl::string_view name, std::vector<absl::string_view> others) const {
  others.insert(others.begin(), names().begin(), names().end());
  Fail(Quote(name), " is not assigned before this, and the call binds ",
       names().empty() ? "nothing" : absl::StrCat("only ", QuoteSome(names())),
       Suggestion(name, others));
}

}  // namespace gradwire::language
