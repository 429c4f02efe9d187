#include "core/engine/update_rule.h"

#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"
#include "core/engine/tensors.h"

namespace gradwire {
namespace {

constexpr size_t kMaxState = 16;
constexpr size_t kMaxSettings = 64;
constexpr size_t kMaxGroups = 1024;
constexpr std::array<absl::string_view, 4> kReservedNames = {"p", "g", "step", "master"};

std::string ListNames(const Settings& settings) {
  if (settings.empty()) return "none";
  return absl::StrJoin(settings, ", ", [](std::string* text, const auto& setting) {
    text->append(Quote(setting.first));
  });
}

}  // namespace

absl::StatusOr<UpdateRule> UpdateRule::Create(Engine& engine, RuleDefinition definition,
                                              const Schema& schema, CallStats& stats) {
  if (definition.state.size() > kMaxState || definition.settings.size() > kMaxSettings ||
      definition.groups.size() > kMaxGroups) {
    return Failure(Reason::kLimitExceeded, "a rule may have at most ", kMaxState,
                   " tensors of state, ", kMaxSettings, " settings and ", kMaxGroups, " groups");
  }
  UpdateRule rule;
  rule.definition_ = std::move(definition);
  if (!rule.definition_.name.empty()) {
    GW_RETURN_IF_ERROR(rule.FindBuiltIn());
    GW_ASSIGN_OR_RETURN(rule.program_, StageOf(engine, rule.built_in_->text, stats));
  } else {
    rule.state_names_ = rule.definition_.state;
    GW_ASSIGN_OR_RETURN(rule.program_, StageOf(engine, rule.definition_.text, stats));
    GW_RETURN_IF_ERROR(rule.CheckCustom(*rule.program_.program));
  }
  GW_RETURN_IF_ERROR(rule.AssignGroups(schema));
  GW_RETURN_IF_ERROR(rule.SettingsByGroup({}).status());
  return rule;
}

absl::Status UpdateRule::FindBuiltIn() {
  GW_ASSIGN_OR_RETURN(built_in_, BuiltInRule::Find(definition_.name));
  for (const BuiltInRule::State& state : built_in_->state) state_names_.emplace_back(state.name);
  const Settings given = std::exchange(definition_.settings, built_in_->Defaults());
  return Override(given, definition_.settings);
}

absl::Status UpdateRule::CheckCustom(const Program& program) const {
  if (!absl::c_linear_search(program.variables(), "p")) {
    return Failure(Reason::kInvalidGraph,
                   "the rule must assign the parameter, as in p = p - lr * g");
  }
  absl::flat_hash_set<absl::string_view> taken(kReservedNames.begin(), kReservedNames.end());
  Names names(state_names_.begin(), state_names_.end());
  for (const auto& [name, value] : definition_.settings) names.emplace_back(name);
  for (const absl::string_view name : names) {
    if (name.empty() || name.size() > kMaxNameBytes || absl::StrContains(name, '.')) {
      return InvalidRequest(Quote(name), " cannot name a rule's state or setting");
    }
    if (taken.insert(name).second) continue;
    return InvalidRequest(Quote(name),
                          " is taken: a rule's state and settings need names that "
                          "differ from one another and from ",
                          absl::StrJoin(kReservedNames, ", "));
  }
  return absl::OkStatus();
}

absl::Status UpdateRule::AssignGroups(const Schema& schema) {
  const int ungrouped = Count(definition_.groups);
  groups_.assign(schema.size(), ungrouped);
  group_settings_.assign(ungrouped + 1, definition_.settings);
  for (int i = 0; i < ungrouped; ++i) {
    const auto& [names, settings] = definition_.groups[i];
    if (names.empty()) return InvalidRequest("group ", i, " names no parameter");
    GW_ASSIGN_OR_RETURN(const auto positions, schema.SelectFloats({names.begin(), names.end()}));
    for (const int position : positions) groups_[position] = std::min(groups_[position], i);
    GW_RETURN_IF_ERROR(Override(settings, group_settings_[i]));
  }
  return absl::OkStatus();
}

absl::Status UpdateRule::Override(const Settings& overrides, Settings& settings) const {
  for (const auto& [name, value] : overrides) {
    const auto known = settings.find(name);
    if (known == settings.end()) {
      return InvalidRequest(is_built_in() ? definition_.name : "the rule", " has no setting ",
                            Quote(name), "; it has ", ListNames(settings));
    }
    known->second = value;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Settings>> UpdateRule::SettingsByGroup(
    const SettingOverrides& overrides) const {
  std::vector<Settings> groups = group_settings_;
  for (Settings& settings : groups) GW_RETURN_IF_ERROR(Override(overrides.all, settings));
  for (const auto& [group, settings] : overrides.by_group) {
    if (group < 0 || group >= Count(definition_.groups)) {
      return InvalidRequest("there is no group ", group, ": the rule has ",
                            definition_.groups.size(), ", counted from 0");
    }
    GW_RETURN_IF_ERROR(Override(settings, groups[group]));
  }
  for (const Settings& settings : groups) {
    for (const auto& [name, value] : settings) {
      if (std::isfinite(value)) continue;
      return InvalidRequest("the setting ", Quote(name), " must be finite, but is ", value);
    }
    if (is_built_in()) GW_RETURN_IF_ERROR(built_in_->Check(settings));
  }
  return groups;
}

bool UpdateRule::UsesState(int group, int state) const {
  if (!is_built_in()) return true;
  const absl::string_view condition = built_in_->state[state].unless_zero;
  return condition.empty() || group_settings_[group].at(std::string(condition)) != 0;
}

bool UpdateRule::KeepsRowsApart(int position) const {
  const Settings& settings = group_settings_[groups_[position]];
  return definition_.name == "sgd" && settings.at("momentum") == 0 &&
         settings.at("weight_decay") == 0;
}

absl::StatusOr<TableStage> UpdateRule::StageFor(absl::Span<const TableRow> rows,
                                                std::vector<double> steps,
                                                const SettingOverrides& overrides) const {
  using By = TableStage::Number::By;
  GW_ASSIGN_OR_RETURN(const std::vector<Settings> groups, SettingsByGroup(overrides));
  TableStage stage = program_;
  stage.inputs = {{"p", kParameterColumn}, {"g", kGradientColumn}};
  stage.outputs = {{"p", kParameterColumn}};
  for (int i = 0; i < Count(state_names_); ++i) {
    stage.inputs.push_back({state_names_[i], kFirstStateColumn + i});
    stage.outputs.push_back({state_names_[i], kFirstStateColumn + i});
  }

  // What depends on the step is then worked out once, and not for each parameter.
  const bool in_step = absl::c_adjacent_find(steps, std::not_equal_to()) == steps.end();
  if (in_step) steps.resize(1);
  stage.numbers.push_back({"step", std::move(steps), in_step ? By::kSet : By::kRow});
  for (const auto& [name, unused] : definition_.settings) {
    TableStage::Number number = {.name = name, .by = groups.size() > 1 ? By::kGroup : By::kSet};
    for (const Settings& settings : groups) number.values.push_back(settings.at(name));
    stage.numbers.push_back(std::move(number));
  }
  if (!is_built_in()) return stage;

  std::vector<bool> has_sparse(groups.size());
  for (const TableRow& row : rows) {
    if (row.cells[kGradientColumn].entry.is_sparse()) has_sparse[row.group] = true;
  }
  for (int i = 0; i < Count(groups); ++i) {
    stage.constants.push_back(
        built_in_->ConstantsFor(group_settings_[i], groups[i], has_sparse[i]));
  }
  return stage;
}

}  // namespace gradwire
