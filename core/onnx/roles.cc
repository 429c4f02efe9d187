#include "core/onnx/roles.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

// Far above the channels of any layer. It bounds the copies that a small file can ask for.
constexpr int64_t kMaxSeparatedBytes = int64_t{256} << 20;

bool AnyIsSet(const std::vector<ValueId>& ids, const std::vector<bool>& flags) {
  return absl::c_any_of(ids, [&](ValueId id) { return id != kOmitted && flags[id]; });
}

template <typename Visit>
void ForEachOperand(const ModelNode& node, const Visit& visit) {
  for (int i = 0; i < Count(node.inputs); ++i) {
    if (node.inputs[i] != kOmitted) visit(node.inputs[i], node.op->RoleOf(i));
  }
}

void DropUnneededNodes(Model& model, int value_count) {
  std::vector<bool> is_needed(value_count);
  for (const ModelOutput& output : model.outputs) is_needed[output.id] = true;
  for (int i = Count(model.nodes) - 1; i >= 0; --i) {
    const ModelNode& node = model.nodes[i];
    if (!AnyIsSet(node.outputs, is_needed)) continue;
    ForEachOperand(node, [&](ValueId id, Role /*role*/) { is_needed[id] = true; });
  }
  std::erase_if(model.nodes,
                [&](const ModelNode& node) { return !AnyIsSet(node.outputs, is_needed); });
}

// By ValueId, a position among the initializers, or -1.
std::vector<int> InitializerPositions(const Model& model, int value_count) {
  std::vector<int> positions(value_count, -1);
  for (int i = 0; i < Count(model.initializers); ++i) positions[model.initializers[i].id] = i;
  return positions;
}

// Exporters keep one of several initializers with equal values, and turn the others into Identity
// nodes. A fresh layer's running mean is then its bias too, and must become a tensor again.
void SeparateMergedStatistics(Model& model, const std::vector<std::string>& names) {
  std::vector<bool> is_statistic(names.size());
  for (const ModelNode& node : model.nodes) {
    ForEachOperand(node, [&](ValueId id, Role role) {
      if (role == Role::kStatistic) is_statistic[id] = true;
    });
  }
  const std::vector<int> positions = InitializerPositions(model, Count(names));
  int64_t copied_bytes = 0;
  std::erase_if(model.nodes, [&](const ModelNode& node) {
    if (node.op->name != "Identity") return false;
    const ValueId source = node.inputs[0];
    const ValueId copy = node.outputs[0];
    if (positions[source] < 0 || names[copy].empty()) return false;
    if (!is_statistic[source] && !is_statistic[copy]) return false;
    const StoredTensor& stored = model.initializers[positions[source]].stored;
    if (stored.tensor.type.size_bytes() > kMaxSeparatedBytes - copied_bytes) return false;
    copied_bytes += stored.tensor.type.size_bytes();
    model.initializers.push_back({.name = names[copy], .id = copy, .stored = stored});
    return true;
  });
}

void FindWhatDecidesShapes(Model& model, int value_count) {
  std::vector<bool>& decides = model.decides_shape;
  decides.assign(value_count, false);
  for (int i = Count(model.nodes) - 1; i >= 0; --i) {
    const ModelNode& node = model.nodes[i];
    const bool node_decides = AnyIsSet(node.outputs, decides);
    ForEachOperand(node, [&](ValueId id, Role role) {
      if (role == Role::kKnown || (node_decides && role != Role::kTypeOnly)) decides[id] = true;
    });
  }
}

void FindFixedInitializers(Model& model, int value_count) {
  // What a value is, seen through copies and conversions.
  std::vector<int> origins = InitializerPositions(model, value_count);
  std::vector<bool> is_data(model.initializers.size());
  for (const ModelNode& node : model.nodes) {
    if (node.op->name == "Identity" || node.op->name == "Cast") {
      origins[node.outputs[0]] = origins[node.inputs[0]];
      continue;
    }
    ForEachOperand(node, [&](ValueId id, Role role) {
      const int origin = origins[id];
      if (origin < 0) return;
      if (role == Role::kStatistic) model.statistics[id] = origin;
      if (role == Role::kData) is_data[origin] = true;
      if (role == Role::kStatistic || role == Role::kSetting) {
        model.initializers[origin].is_fixed = true;
      }
    });
  }
  for (const auto& [id, position] : model.statistics) {
    if (is_data[position]) model.shared_statistic = model.initializers[position].name;
  }
  for (Initializer& initializer : model.initializers) {
    initializer.is_fixed |= model.decides_shape[initializer.id];
  }
}

}  // namespace

void AssignRoles(Model& model, const std::vector<std::string>& names) {
  DropUnneededNodes(model, Count(names));
  SeparateMergedStatistics(model, names);
  FindWhatDecidesShapes(model, Count(names));
  FindFixedInitializers(model, Count(names));
}

}  // namespace gradwire::onnx
