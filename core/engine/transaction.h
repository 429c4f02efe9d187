// How calls share objects. An object's state is an immutable value, so a reader takes a pointer to
// it and never waits for a writer. A writer builds the next state aside, and swaps it in at commit.
#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/device/device.h"

namespace gradwire {

// The part of Shared that doesn't depend on the state's type. Its mutexes are std::mutex because a
// transaction holds a varying set of them, which lock annotations cannot describe.
class SharedObject {
 public:
  // Returns once the state is no longer `seen`, or after `timeout`.
  void WaitForChange(const std::shared_ptr<const void>& seen,
                     std::chrono::duration<double> timeout) const;

 protected:
  explicit SharedObject(std::shared_ptr<const void> state) : state_(std::move(state)) {}

  std::shared_ptr<const void> LoadState() const {
    const std::lock_guard lock(state_mutex_);
    return state_;
  }

 private:
  friend class Transaction;

  std::mutex writer_mutex_;         // Held from a writer's read to its commit.
  mutable std::mutex state_mutex_;  // Held to copy or swap the pointer, and while secluded.
  mutable std::condition_variable changed_;
  std::shared_ptr<const void> state_;
};

// An object that transactions change. Thread-safe, and owned by a shared_ptr.
template <typename StateType>
class Shared : public SharedObject {
 public:
  using State = StateType;

  explicit Shared(State state) : SharedObject(std::make_shared<const State>(std::move(state))) {}

  // The last committed state.
  std::shared_ptr<const State> Snapshot() const {
    return std::static_pointer_cast<const State>(LoadState());
  }
};

// One operation's writes and costs. Nothing changes until Commit, so destroying a transaction
// before then undoes the operation. Used by one thread.
class Transaction {
 public:
  Transaction() = default;
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { Abandon(); }

  // Waits to be the only writer of all the objects, which may repeat. At most one call while it
  // holds any: taking every lock at once, in one order, is what rules out deadlock.
  void Lock(absl::Span<const std::shared_ptr<SharedObject>> objects);

  // Keeps readers out of a locked object until the end, and says whether the caller's one snapshot
  // is the only one left. It may then change what only that state refers to. Waits a short while
  // for running calls. The caller must take no further snapshot of the object.
  bool Seclude(SharedObject& object);
  // False once an object is secluded, since it may have been changed in place.
  bool can_be_undone() const;

  // The state that a locked object will have.
  template <typename State>
  std::shared_ptr<const State> Stage(Shared<State>& object, State state) {
    auto staged = std::make_shared<const State>(std::move(state));
    WriteTo(object).state = staged;
    return staged;
  }

  // Makes all the staged states visible together, and unlocks. Cannot fail.
  void Commit();
  // Drops them, and unlocks.
  void Abandon();

  CallStats& stats() { return stats_; }

 private:
  struct Write {
    std::shared_ptr<SharedObject> object;
    std::shared_ptr<const void> state;  // Null until staged.
    bool is_secluded = false;
  };

  Write& WriteTo(const SharedObject& object);

  absl::InlinedVector<Write, 3> writes_;  // By address.
  CallStats stats_;
};

}  // namespace gradwire
