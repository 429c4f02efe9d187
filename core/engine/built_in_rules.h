// The optimizers' formulas and defaults, which follow PyTorch's. They are programs in the graph
// language, like a client's own rule.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/program.h"

namespace gradwire {

using Settings = std::map<std::string, double>;

struct BuiltInRule {
  struct Setting {
    enum class Range : uint8_t { kNotNegative, kBelowOne, kUpToOne, kSwitch };

    absl::string_view name;
    double default_value = 0;
    Range range = Range::kNotNegative;
  };
  struct State {
    absl::string_view name;
    absl::string_view unless_zero;  // A setting without which it goes unused, if there is one.
  };

  static absl::StatusOr<const BuiltInRule*> Find(absl::string_view name);

  Settings Defaults() const;
  // Of complete and finite settings.
  absl::Status Check(const Settings& values) const;
  // What the text's conditions read: `has_x` for each switch, and for momentum and weight decay.
  // They change as rarely as they can, since a change compiles a new plan.
  std::map<std::string, Constant> ConstantsFor(const Settings& usual, const Settings& now,
                                               bool has_sparse_gradients) const;

  absl::string_view name;
  absl::Span<const Setting> settings;
  absl::Span<const State> state;
  absl::string_view text;
};

}  // namespace gradwire
