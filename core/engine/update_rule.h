#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/built_in_rules.h"
#include "core/engine/engine.h"
#include "core/engine/schema.h"
#include "core/sets/table.h"

namespace gradwire {

// An update rule as a client gives it.
struct RuleDefinition {
  struct Group {
    std::vector<std::string> names;  // Or patterns. The first group to match a parameter has it.
    Settings settings;

    bool operator==(const Group&) const = default;
  };

  std::string name;  // Of a built-in rule. Empty for the client's own, which has the next two.
  std::string text;
  std::vector<std::string> state;
  Settings settings;
  std::vector<Group> groups;

  bool operator==(const RuleDefinition&) const = default;
};

// Settings of one step alone.
struct SettingOverrides {
  Settings all;
  std::map<int, Settings> by_group;  // These win.
};

// A checked rule for one parameter set. Immutable.
class UpdateRule {
 public:
  // A rule's table has these cells, and then one for each tensor of state.
  static constexpr int kParameterColumn = 0;
  static constexpr int kGradientColumn = 1;
  static constexpr int kFirstStateColumn = 2;

  static absl::StatusOr<UpdateRule> Create(Engine& engine, RuleDefinition definition,
                                           const Schema& schema, CallStats& stats);

  // With the defaults filled in.
  const RuleDefinition& definition() const { return definition_; }
  bool is_built_in() const { return built_in_ != nullptr; }
  const std::vector<std::string>& state_names() const { return state_names_; }
  // The parameters in no group form a last one.
  int GroupOf(int position) const { return groups_[position]; }
  // Whether that group's own settings use that state.
  bool UsesState(int group, int state) const;

  // Whether that parameter's rule is plain SGD, which leaves a row with no gradient as it is.
  bool KeepsRowsApart(int position) const;

  // The stage that updates the table's cells. `steps` has each row's step, counted from 1.
  absl::StatusOr<TableStage> StageFor(absl::Span<const TableRow> rows, std::vector<double> steps,
                                      const SettingOverrides& overrides) const;

 private:
  UpdateRule() = default;

  absl::Status FindBuiltIn();
  absl::Status CheckCustom(const Program& program) const;
  absl::Status AssignGroups(const Schema& schema);
  absl::Status Override(const Settings& overrides, Settings& settings) const;
  absl::StatusOr<std::vector<Settings>> SettingsByGroup(const SettingOverrides& overrides) const;

  RuleDefinition definition_;
  const BuiltInRule* built_in_ = nullptr;
  std::vector<std::string> state_names_;
  TableStage program_;
  std::vector<int> groups_;               // By position.
  std::vector<Settings> group_settings_;  // Complete ones.
};

}  // namespace gradwire
