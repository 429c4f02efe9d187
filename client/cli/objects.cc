#include "client/cli/objects.h"

#include <array>
#include <optional>
#include <utility>

#include "client/cli/failures.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

template <typename Entries, typename Map>
TensorList InOrderOf(const Entries& entries, const Map& fetched) {
  TensorList list;
  for (const auto& entry : entries) {
    if (const auto found = fetched.find(entry.name); found != fetched.end()) {
      list.emplace_back(*found);
    }
  }
  return list;
}

}  // namespace

const char* KindOf(const FoundObject& found) {
  constexpr std::array kKinds = {"parameters", "graph", "gradients", "optimizer", "tape"};
  static_assert(kKinds.size() == std::variant_size_v<decltype(found.info)>);
  return kKinds[found.info.index()];
}

absl::Status WrongKindError(const FoundObject& found, const char* wanted) {
  return UsageError(Quoted(found.name.empty() ? found.handle.id() : found.name), " is of the kind ",
                    KindOf(found), ", where ", wanted, " is needed");
}

absl::StatusOr<Set> ObjectAsSet(const FoundObject& found) {
  if (std::holds_alternative<ParametersInfo>(found.info)) return Parameters(found.handle);
  if (std::holds_alternative<GradientsInfo>(found.info)) return GradientSet(found.handle);
  return WrongKindError(found, "a parameter set or a gradient set");
}

absl::StatusOr<TensorList> FetchSet(const FoundObject& found, const Names& names) {
  RETURN_IF_ERROR(ObjectAsSet(found).status());
  if (const auto* info = std::get_if<ParametersInfo>(&found.info)) {
    ASSIGN_OR_RETURN(const TensorMap tensors, Parameters(found.handle).Fetch(names));
    return InOrderOf(info->tensors, tensors);
  }
  ASSIGN_OR_RETURN(const GradientMap gradients, GradientSet(found.handle).Fetch(names));
  return InOrderOf(std::get<GradientsInfo>(found.info).entries, gradients);
}

TensorList InOrder(TensorMap tensors, const Names& order) {
  TensorList list;
  for (const std::string& name : order) {
    if (auto entry = tensors.extract(name)) list.emplace_back(name, std::move(entry.mapped()));
  }
  list.insert(list.end(), tensors.begin(), tensors.end());
  return list;
}

Json::Fields IdentifyObject(const FoundObject& found) {
  return {{"name", found.name.empty() ? Json() : Json(found.name)},
          {"kind", KindOf(found)},
          {"handle", found.handle.id()}};
}

}  // namespace gradwire::client
