#include <array>
#include <charconv>
#include <utility>

#include "core/onnx/model_source.h"
#include "server/state/objects.h"
#include "server/state/tensor_file.h"

namespace gradwire::server::state {
namespace {

// Its views refer to the captured object.
struct Contents {
  Json description = Json::object();
  TensorViews tensors;
};

Json EncodeSchema(const Schema& schema) {
  Json tensors = Json::array();
  for (int i = 0; i < schema.size(); ++i) {
    Json& tensor = tensors.emplace_back(EncodeType(schema[i].type));
    tensor["name"] = schema[i].name;
    tensor["identity"] = schema.identities()[i];
    tensor["fixed"] = static_cast<bool>(schema.fixed()[i]);
  }
  return tensors;
}

// As text, since JSON's numbers have no infinity.
std::string EncodeWeight(double weight) {
  std::array<char, 32> text = {};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), weight).ptr};
}

Contents ContentsOf(const ParameterSet& parameters, const ParameterState& state) {
  const Schema& schema = *parameters.schema();
  Contents contents;
  contents.description["tensors"] = EncodeSchema(schema);
  contents.description["trainable"] = state.trainable;
  contents.description["version"] = state.version;
  for (int i = 0; i < schema.size(); ++i) {
    contents.tensors[schema[i].name] = {.type = schema[i].type, .buffer = state.buffers[i]};
  }
  return contents;
}

// Sparse parts are kept as they are, since merging them would change the order of later sums.
Contents ContentsOf(const GradientSet& gradients, const GradientState& state) {
  const Schema& schema = *gradients.schema();
  const Contributions& contributions = state.contributions;
  Contents contents;
  Json& description = contents.description;
  description["tensors"] = EncodeSchema(schema);
  description["count"] = contributions.count;
  description["oldest_version"] = contributions.oldest_version;
  description["newest_version"] = contributions.newest_version;
  if (contributions.weight) description["weight"] = EncodeWeight(*contributions.weight);
  if (const auto limit = gradients.max_staleness()) description["max_staleness"] = *limit;
  for (int i = 0; i < schema.size(); ++i) {
    const std::string& name = schema[i].name;
    const Entry& entry = state.entries[i];
    const TensorType type = GradientType(schema[i].type);
    if (!entry.is_present()) continue;
    if (!entry.is_sparse()) {
      contents.tensors[DenseKey(name)] = {.type = type, .buffer = entry.values};
      continue;
    }
    int index = 0;
    for (const Entry* part : entry.Parts()) {
      const SparseRows& rows = *part->rows;
      description["tensors"][i]["merged"].push_back(rows.is_merged);
      contents.tensors[RowsKey(name, index)] = {{DType::kInt64, {std::ssize(rows.numbers)}},
                                                BytesOf(rows.numbers)};
      contents.tensors[ValuesKey(name, index++)] = {
          .type = {type.dtype, WithRows(type.shape, rows.capacity)}, .buffer = part->values};
    }
  }
  return contents;
}

Json EncodeRule(const RuleDefinition& rule) {
  Json encoded;
  encoded["name"] = rule.name;
  encoded["text"] = rule.text;
  encoded["state"] = rule.state;
  encoded["settings"] = rule.settings;
  Json& groups = encoded["groups"] = Json::array();
  for (const auto& [names, settings] : rule.groups) {
    Json& group = groups.emplace_back();
    group["names"] = names;
    group["settings"] = settings;
  }
  return encoded;
}

// The tensors are those of ReadOptimizerState.
Contents ContentsOf(const Optimizer& optimizer, const OptimizerState& histories,
                    const std::vector<bool>& has_master) {
  const Schema& schema = *optimizer.parameters()->schema();
  Contents contents;
  contents.description["rule"] = EncodeRule(optimizer.rule().definition());
  for (int i = 0; i < schema.size(); ++i) {
    if (!IsFloat(schema[i].type.dtype)) continue;
    const ParameterHistory& history = histories[i];
    const auto add = [&](absl::string_view state, const BufferRef& buffer) {
      contents.tensors[StateKey(schema[i].name, state)] = {.type = GradientType(schema[i].type),
                                                           .buffer = buffer};
    };
    contents.tensors[StateKey(schema[i].name, "step")] = {
        {DType::kInt64, {}}, BytesOf(absl::MakeConstSpan(&history.step_count, 1))};
    for (int j = 0; j < Count(history.state); ++j) {
      if (history.state[j] != nullptr) add(optimizer.rule().state_names()[j], history.state[j]);
    }
    if (has_master[i]) add("master", history.master);
  }
  return contents;
}

Contents ContentsOf(const ParsedGraph& graph) {
  Contents contents;
  const auto add = [&](const std::string& key, const std::string& bytes) {
    contents.tensors[key] = {{DType::kUInt8, {std::ssize(bytes)}}, bytes};
  };
  add("text", graph.text);
  if (graph.model_source == nullptr) return contents;
  add("onnx", graph.model_source->file);
  for (const auto& [range, bytes] : graph.model_source->external) add(ExternalKey(range), bytes);
  return contents;
}

Contents ContentsOf(const CapturedObject& captured) {
  switch (captured.kind) {
    case Kind::kParameters:
      return ContentsOf(*std::get<ParametersRef>(captured.object), captured.As<ParameterState>());
    case Kind::kGradients:
      return ContentsOf(*std::get<GradientsRef>(captured.object), captured.As<GradientState>());
    case Kind::kOptimizer:
      return ContentsOf(*std::get<OptimizerRef>(captured.object), captured.As<OptimizerState>(),
                        captured.has_master);
    case Kind::kGraph: break;
  }
  return ContentsOf(captured.As<ParsedGraph>());
}

}  // namespace

absl::StatusOr<StoredFile> WriteObject(const Path& path, const CapturedObject& captured,
                                       Device& device) {
  const Contents contents = ContentsOf(captured);
  return WriteTensorFile(path, contents.description, contents.tensors, device);
}

}  // namespace gradwire::server::state
