#include "core/onnx/pytorch_constants.h"

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace gradwire::onnx {
namespace {

constexpr absl::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
constexpr absl::string_view kKindKey = "pkg.torch.export.graph_signature.InputSpec.kind";
constexpr absl::string_view kFoldedFromKey = "pkg.onnxscript.optimizer.folded_from";

// For each tensor that the module holds, whether it is a parameter.
using Kinds = absl::flat_hash_map<absl::string_view, bool>;

// It has lines such as "p_fc_weight: PARAMETER target='fc.weight'", also for what was folded away.
void ReadSignature(absl::string_view signature, Kinds& kinds) {
  for (const absl::string_view line : absl::StrSplit(signature, '\n')) {
    const std::vector<absl::string_view> parts = absl::StrSplit(line, absl::MaxSplits('\'', 2));
    if (parts.size() < 3 || !absl::EndsWith(parts[0], " target=")) continue;
    kinds[parts[1]] |= absl::StrContains(parts[0], ": PARAMETER ");
  }
}

// `names` is a Python list of strings.
bool AnyIsParameter(absl::string_view names, const Kinds& kinds) {
  return absl::c_any_of(absl::StrSplit(names, '\''), [&](absl::string_view name) {
    const auto kind = kinds.find(name);
    return kind != kinds.end() && kind->second;
  });
}

}  // namespace

void FixPyTorchConstants(const wire::Graph& graph, std::vector<Initializer>& initializers) {
  Kinds kinds;
  for (const wire::Entry& entry : graph.metadata_props()) {
    if (entry.key() == kSignatureKey) ReadSignature(entry.value(), kinds);
  }
  const bool knows_folded = !kinds.empty();
  absl::flat_hash_map<absl::string_view, absl::string_view> folded_from;
  for (const wire::ValueInfo& value : graph.value_info()) {
    for (const wire::Entry& entry : value.metadata_props()) {
      if (entry.key() == kKindKey) kinds[value.name()] = entry.value() == "PARAMETER";
      if (entry.key() == kFoldedFromKey && knows_folded) folded_from[value.name()] = entry.value();
    }
  }
  if (kinds.empty()) return;
  for (Initializer& initializer : initializers) {
    if (const auto kind = kinds.find(initializer.name); kind != kinds.end()) {
      initializer.is_fixed = !kind->second;
    } else if (const auto names = folded_from.find(initializer.name); names != folded_from.end()) {
      initializer.is_fixed = !AnyIsParameter(names->second, kinds);
    } else {
      // A larger one may be the bias that batch norm left in a convolution.
      initializer.is_fixed = initializer.stored.tensor.type.shape.empty();
    }
  }
}

}  // namespace gradwire::onnx
