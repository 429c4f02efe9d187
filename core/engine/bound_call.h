#pragma once

#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/call.h"
#include "core/engine/host_numbers.h"
#include "core/engine/plan_key.h"
#include "core/engine/transaction.h"

namespace gradwire {

// A call with the states that it will see. It refers to the call, which must outlive it.
struct BoundCall {
  struct Set {
    std::shared_ptr<const ParameterState> state;
    int first_binding = 0;  // The first one that binds the same set. They share one state.
  };
  struct Target {
    int binding = 0;                                   // The first that binds its set.
    std::shared_ptr<const GradientState> accumulator;  // Null for a new set.

    // The plan itself adds to such an entry. Sparse ones are added to afterwards.
    bool HasDenseEntry(int position) const {
      return accumulator != nullptr && accumulator->entries[position].is_present() &&
             !accumulator->entries[position].is_sparse();
    }
  };

  // Checks what a plan's key doesn't cover, and locks what the call writes before reading it.
  static absl::StatusOr<BoundCall> Create(const Call& call, Transaction& transaction);

  // Equal for calls that one plan serves. Values and objects' identities are not in it.
  PlanKey Key() const;

  // Empty without a backward pass.
  absl::Span<const GradientTarget> requested_targets() const;
  absl::Span<const OutputRequest> requested_input_gradients() const;

  int clip_norm_at() const { return Count(targets); }
  int noise_std_at() const { return Count(targets) + 1; }

  const Call& call;
  absl::InlinedVector<Set, 2> sets;             // One for each binding.
  absl::InlinedVector<Target, 1> targets;       // One for each requested target.
  absl::InlinedVector<int, 2> update_bindings;  // For each update, the first that binds its set.
  // For each target its weight if that is a number, and then those of `per_example`.
  HostNumbers numbers;
};

}  // namespace gradwire
