// What a Group is made of: a client for each server, and calls to all of them at once.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "gradwire/group.h"

namespace gradwire::client {

struct Replicated {
  enum class Kind : uint8_t { kParameters, kGraph, kGradients, kOptimizer };

  Kind kind = Kind::kGraph;
  // `is_lost` says that the rank had a copy, which its saved state may still hold.
  std::function<absl::StatusOr<Handle>(const Client& client, int rank, bool is_lost)> make;
  std::shared_ptr<Replicated> parameters;  // Of an optimizer.
  bool is_named = false;
  bool is_trained = false;  // Of parameters and optimizers: a step has changed it.
  std::vector<Handle> handles;

  // Of gradients: an all-reduce that has begun since the last change, and whether it has ended.
  std::optional<Collective> collective;
  bool is_summed = false;
};

class Ranks {
 public:
  using Call = absl::FunctionRef<absl::Status(int rank)>;

  // Each rank's outcome of one call.
  struct Outcomes {
    // OK, or the failure that says most.
    absl::Status Cause() const;
    std::optional<int> FirstSuccess() const;
    bool ChangedNothing() const;

    std::vector<absl::Status> by_rank;
  };

  Ranks(std::vector<std::string> addresses, GroupOptions options);

  int size() const { return static_cast<int>(addresses_.size()); }
  const GroupOptions& options() const { return options_; }

  absl::Status Connect(int rank);
  absl::Status Replicate(const std::shared_ptr<Replicated>& object);

  Outcomes Attempt(Call call) const;
  // For a call that must reach all or none.
  absl::Status Change(Call call);
  absl::Status CheckWhole() const;
  void RequireRepair() { needs_repair_ = true; }

  absl::Status AllReduce(Replicated& gradients);
  absl::Status Broadcast(const Replicated& object, std::optional<int> root);
  // On the ranks from `first` on.
  absl::Status Clear(Replicated& gradients, int first = 0);
  absl::Status Repair();

 private:
  struct Member {
    std::optional<Client> client;
    // It lives for as long as all that the client has made.
    std::optional<Parameters> witness;
    bool is_in_group = false;
    bool is_lost = false;  // It has lost its objects, and is not yet up to date.
  };
  using Objects = std::vector<std::shared_ptr<Replicated>>;

  static Collective NewCollective(absl::Duration timeout);
  absl::Status Restore(const Objects& objects);
  absl::Status Level(const Replicated& parameters, const Objects& objects);

  const std::vector<std::string> addresses_;
  const GroupOptions options_;
  std::vector<Member> members_;
  // In the order in which they were made, so each comes after those that it needs.
  std::vector<std::weak_ptr<Replicated>> objects_;
  bool needs_repair_ = false;
};

}  // namespace gradwire::client
