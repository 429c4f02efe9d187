// What commands do with an object that they have found.
#pragma once

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "client/cli/report.h"
#include "gradwire/client.h"

namespace gradwire::client {

// As ListObjects spells it.
const char* KindOf(const FoundObject& found);

// `wanted` is such as "a graph".
absl::Status WrongKindError(const FoundObject& found, const char* wanted);

template <typename Object, typename Info>
absl::StatusOr<Object> ObjectAs(const FoundObject& found) {
  if (std::holds_alternative<Info>(found.info)) return Object(found.handle);
  return WrongKindError(found, std::is_same_v<Object, Graph>         ? "a graph"
                               : std::is_same_v<Object, GradientSet> ? "a gradient set"
                                                                     : "a parameter set");
}

// A set of either kind.
absl::StatusOr<Set> ObjectAsSet(const FoundObject& found);

// In the set's order. `names` may be patterns, and none means all.
absl::StatusOr<TensorList> FetchSet(const FoundObject& found, const Names& names = {});

// Those in `order` first.
TensorList InOrder(TensorMap tensors, const Names& order);

// With the fields name, kind and handle.
Json::Fields IdentifyObject(const FoundObject& found);

}  // namespace gradwire::client
