#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/onnx/model_source.h"
#include "core/onnx/program.h"
#include "server/state/objects.h"
#include "server/state/tensor_file.h"

namespace gradwire::server::state {
namespace {

bool StaysOnHost(Kind kind, absl::string_view key) {
  return kind == Kind::kGraph || (kind == Kind::kGradients && absl::StartsWith(key, "rows/")) ||
         (kind == Kind::kOptimizer && absl::EndsWith(key, ".step"));
}

// Low enough that counting on from it never overflows.
absl::StatusOr<int64_t> CheckedCount(int64_t count) {
  if (count < 0 || count > int64_t{1} << 61) return Damaged("it has the count ", count);
  return count;
}

RuleDefinition DecodeRule(const Json& encoded) {
  RuleDefinition rule = {.name = encoded.at("name").get<std::string>(),
                         .text = encoded.at("text").get<std::string>(),
                         .state = encoded.at("state").get<std::vector<std::string>>(),
                         .settings = encoded.at("settings").get<Settings>()};
  for (const Json& group : encoded.at("groups")) {
    rule.groups.push_back(
        {group.at("names").get<std::vector<std::string>>(), group.at("settings").get<Settings>()});
  }
  return rule;
}

// Builds one object from its file.
class ObjectBuilder {
 public:
  ObjectBuilder(const ManifestEntry& entry, TensorFile file, Engine& engine, LoadedSet& set)
      : entry_(entry), file_(std::move(file)), engine_(engine), set_(set) {}

  absl::StatusOr<Object> Build() {
    switch (entry_.kind) {
      case Kind::kParameters: return BuildParameters();
      case Kind::kGradients: return BuildGradients();
      case Kind::kOptimizer: return BuildOptimizer();
      case Kind::kGraph: break;
    }
    return BuildGraph();
  }

 private:
  // Null if there is none.
  const LoadedTensor* Find(const std::string& key) const {
    const auto found = file_.tensors.find(key);
    return found == file_.tensors.end() ? nullptr : &found->second;
  }

  absl::StatusOr<const LoadedTensor*> Require(const std::string& key,
                                              const TensorType& type) const {
    if (const LoadedTensor* tensor = Find(key); tensor && tensor->type == type) return tensor;
    return Damaged("it lacks the tensor ", Quote(key), " of ", type.ToString());
  }

  absl::StatusOr<BufferRef> BufferIfAny(const std::string& key, const TensorType& type) const {
    if (Find(key) == nullptr) return BufferRef();
    GW_ASSIGN_OR_RETURN(const LoadedTensor* tensor, Require(key, type));
    return tensor->buffer;
  }

  absl::StatusOr<int64_t> CountAt(const char* key) const {
    return CheckedCount(file_.description.at(key).get<int64_t>());
  }

  // All the objects of a set must share one schema, which is how calls tell that they belong.
  absl::Status AdoptSchema() {
    std::vector<Schema::Entry> entries;
    std::vector<Schema::Identity> identities;
    std::vector<bool> fixed;
    for (const Json& tensor : file_.description.at("tensors")) {
      GW_ASSIGN_OR_RETURN(TensorType type, DecodeType(tensor));
      entries.push_back({tensor.at("name").get<std::string>(), std::move(type)});
      identities.push_back(tensor.at("identity").get<int64_t>());
      fixed.push_back(tensor.at("fixed").get<bool>());
    }
    GW_ASSIGN_OR_RETURN(SchemaRef schema, Schema::Create(std::move(entries), std::move(identities),
                                                         std::move(fixed), entry_.set));
    if (set_.schema == nullptr) set_.schema = schema;
    if (set_.schema->signature() == schema->signature()) return absl::OkStatus();
    return Damaged("its tensors are not those of its parameters");
  }

  absl::StatusOr<Object> BuildParameters() {
    GW_RETURN_IF_ERROR(AdoptSchema());
    const Schema& schema = *set_.schema;
    ParameterState state;
    GW_ASSIGN_OR_RETURN(state.version, CountAt("version"));
    for (int i = 0; i < schema.size(); ++i) {
      GW_ASSIGN_OR_RETURN(const LoadedTensor* tensor, Require(schema[i].name, schema[i].type));
      state.buffers.push_back(tensor->buffer);
      state.trainable.push_back(file_.description.at("trainable").at(i).get<bool>() &&
                                IsFloat(schema[i].type.dtype));
    }
    set_.parameters = std::make_shared<ParameterSet>(set_.schema, std::move(state));
    set_.checksum = entry_.file.checksum;
    return Object(set_.parameters);
  }

  absl::StatusOr<Entry> BuildPart(const Schema::Entry& parameter, int part, bool is_merged) const {
    const TensorType type = GradientType(parameter.type);
    const LoadedTensor* numbers = Find(RowsKey(parameter.name, part));
    const LoadedTensor* values = Find(ValuesKey(parameter.name, part));
    const auto bad = [&] { return Damaged("the rows of ", Quote(parameter.name), " are wrong"); };
    if (numbers == nullptr || numbers->type.dtype != DType::kInt64 || values == nullptr ||
        values->type.shape.empty() || type.shape.empty()) {
      return bad();
    }
    SparseRows rows = {HostTensor{numbers->type, numbers->bytes}.ToIntegers(),
                       values->type.shape[0], is_merged};
    const auto is_in_range = [&](int64_t row) { return row >= 0 && row < type.shape[0]; };
    const bool ascend =
        absl::c_adjacent_find(rows.numbers, std::greater_equal()) == rows.numbers.end();
    if (values->type != TensorType{type.dtype, WithRows(type.shape, rows.capacity)} ||
        std::ssize(rows.numbers) + (is_merged ? 1 : 0) > rows.capacity ||
        !absl::c_all_of(rows.numbers, is_in_range) || (is_merged && !ascend)) {
      return bad();
    }
    return Entry{values->buffer, std::make_shared<const SparseRows>(std::move(rows))};
  }

  absl::StatusOr<Entry> BuildEntry(int position) const {
    const Schema::Entry& parameter = (*set_.schema)[position];
    const auto merged =
        file_.description.at("tensors").at(position).value("merged", std::vector<bool>());
    Entry entry;
    if (merged.empty()) {
      GW_ASSIGN_OR_RETURN(entry.values,
                          BufferIfAny(DenseKey(parameter.name), GradientType(parameter.type)));
    }
    for (int part = Count(merged) - 1; part >= 0; --part) {
      auto rest = entry.is_present() ? std::make_shared<const Entry>(entry) : nullptr;
      GW_ASSIGN_OR_RETURN(entry, BuildPart(parameter, part, merged[part]));
      entry.rest = std::move(rest);
    }
    return entry;
  }

  absl::StatusOr<Object> BuildGradients() {
    GW_RETURN_IF_ERROR(AdoptSchema());
    GradientState state = {.contributions = {.weight = std::nullopt}};
    Contributions& contributions = state.contributions;
    GW_ASSIGN_OR_RETURN(contributions.count, CountAt("count"));
    contributions.oldest_version = file_.description.at("oldest_version").get<int64_t>();
    contributions.newest_version = file_.description.at("newest_version").get<int64_t>();
    if (file_.description.contains("weight") &&
        !absl::SimpleAtod(file_.description.at("weight").get<std::string>(),
                          &contributions.weight.emplace())) {
      return Damaged("its weight is not a number");
    }
    std::optional<int64_t> max_staleness;
    if (file_.description.contains("max_staleness")) {
      max_staleness = file_.description.at("max_staleness").get<int64_t>();
    }
    for (int i = 0; i < set_.schema->size(); ++i) {
      GW_ASSIGN_OR_RETURN(state.entries.emplace_back(), BuildEntry(i));
    }
    return Object(std::make_shared<GradientSet>(set_.schema, set_.parameters, std::move(state),
                                                max_staleness));
  }

  absl::StatusOr<Object> BuildOptimizer() {
    const Schema& schema = *set_.schema;
    CallStats stats;
    GW_ASSIGN_OR_RETURN(
        UpdateRule rule,
        UpdateRule::Create(engine_, DecodeRule(file_.description.at("rule")), schema, stats));
    const auto parameters = set_.parameters->Snapshot();
    OptimizerState histories(schema.size());
    for (int i = 0; i < schema.size(); ++i) {
      const auto& [name, type] = schema[i];
      ParameterHistory& history = histories[i];
      history.state.resize(rule.state_names().size());
      if (!IsFloat(type.dtype)) continue;
      GW_ASSIGN_OR_RETURN(const LoadedTensor* step,
                          Require(StateKey(name, "step"), {DType::kInt64, {}}));
      GW_ASSIGN_OR_RETURN(history.step_count,
                          CheckedCount(HostTensor{step->type, step->bytes}.ToIntegers()[0]));
      for (int j = 0; j < Count(history.state); ++j) {
        GW_ASSIGN_OR_RETURN(history.state[j],
                            BufferIfAny(StateKey(name, rule.state_names()[j]), GradientType(type)));
      }
      // A mended file may be older than its parameters, and its masters would then undo them.
      if (entry_.parameters_checksum != set_.checksum) continue;
      GW_ASSIGN_OR_RETURN(history.master,
                          BufferIfAny(StateKey(name, "master"), GradientType(type)));
      history.rounded = parameters->buffers[i];
    }
    return Object(
        std::make_shared<Optimizer>(set_.parameters, std::move(rule), std::move(histories)));
  }

  absl::StatusOr<Object> BuildGraph() {
    const LoadedTensor* text = Find("text");
    if (text == nullptr) return Damaged("it has no text");
    if (Find("onnx") == nullptr) {
      CallStats stats;
      GW_ASSIGN_OR_RETURN(GraphRef graph, engine_.Parse(text->bytes, stats));
      return Object(std::move(graph));
    }
    const auto source = std::make_shared<onnx::ModelSource>();
    for (auto& [key, tensor] : file_.tensors) {
      if (key == "onnx") source->file = std::move(tensor.bytes);
      if (absl::string_view range = key; absl::ConsumePrefix(&range, ExternalKey(""))) {
        source->external.emplace(range, std::move(tensor.bytes));
      }
    }
    GW_ASSIGN_OR_RETURN(onnx::Model model, onnx::RereadModel(*source));
    GW_ASSIGN_OR_RETURN(GraphRef graph,
                        engine_.ParseAfter(onnx::AsPrelude(std::move(model)), text->bytes, source));
    return Object(std::move(graph));
  }

  const ManifestEntry& entry_;
  TensorFile file_;
  Engine& engine_;
  LoadedSet& set_;
};

}  // namespace

absl::StatusOr<Object> ReadObject(const Path& folder, const ManifestEntry& entry, Engine& engine,
                                  Loaded& loaded) {
  LoadedSet& set = loaded.sets[entry.set];
  if (entry.kind == Kind::kOptimizer && set.parameters == nullptr) {
    return Damaged("its parameters were not loaded");
  }
  const auto stays_on_host = [&](absl::string_view key) { return StaysOnHost(entry.kind, key); };
  try {
    GW_ASSIGN_OR_RETURN(TensorFile file, ReadTensorFile(folder, entry.file, stays_on_host,
                                                        engine.device(), loaded.buffers));
    return ObjectBuilder(entry, std::move(file), engine, set).Build();
  } catch (const Json::exception&) {
    return Damaged("its header is not the JSON of a saved object");
  }
}

}  // namespace gradwire::server::state
