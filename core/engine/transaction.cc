#include "core/engine/transaction.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>

#include "core/base/stopwatch.h"

namespace gradwire {

void SharedObject::WaitForChange(const std::shared_ptr<const void>& seen,
                                 std::chrono::duration<double> timeout) const {
  std::unique_lock lock(state_mutex_);
  changed_.wait_for(lock, timeout, [&] { return state_ != seen; });
}

void Transaction::Lock(absl::Span<const std::shared_ptr<SharedObject>> objects) {
  if (!writes_.empty()) throw std::logic_error("a transaction locked twice");
  if (objects.empty()) return;

  writes_.reserve(objects.size());
  for (const auto& object : objects) writes_.push_back({.object = object});
  std::sort(writes_.begin(), writes_.end(),
            [](const Write& a, const Write& b) { return a.object < b.object; });
  writes_.erase(std::unique(writes_.begin(), writes_.end(),
                            [](const Write& a, const Write& b) { return a.object == b.object; }),
                writes_.end());

  Stopwatch stopwatch;
  for (const Write& write : writes_) write.object->writer_mutex_.lock();
  stats_.queue_seconds += stopwatch.Lap();
}

Transaction::Write& Transaction::WriteTo(const SharedObject& object) {
  for (Write& write : writes_) {
    if (write.object.get() == &object) return write;
  }
  throw std::logic_error("a transaction wrote to an object that it had not locked");
}

bool Transaction::Seclude(SharedObject& object) {
  // About the time of a copy that would be worth avoiding.
  constexpr std::chrono::milliseconds kPatience(20);
  constexpr std::chrono::microseconds kPause(50);
  constexpr int kOwnReferences = 2;  // The object's and the caller's.

  Write& write = WriteTo(object);
  object.state_mutex_.lock();
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (object.state_.use_count() > kOwnReferences) {
    if (std::chrono::steady_clock::now() > deadline) {
      object.state_mutex_.unlock();
      return false;
    }
    std::this_thread::sleep_for(kPause);
  }
  // Orders the last reader's accesses before the caller's, which use_count alone doesn't.
  std::atomic_thread_fence(std::memory_order_acquire);
  return write.is_secluded = true;
}

bool Transaction::can_be_undone() const {
  return std::ranges::none_of(writes_, &Write::is_secluded);
}

void Transaction::Commit() {
  // Whoever has seen one of the new states can no longer see any of the old ones.
  for (Write& write : writes_) {
    if (!std::exchange(write.is_secluded, false)) write.object->state_mutex_.lock();
  }
  for (Write& write : writes_) {
    if (write.state != nullptr) write.object->state_.swap(write.state);
    write.object->state_mutex_.unlock();
    write.object->changed_.notify_all();
  }
  Abandon();
}

void Transaction::Abandon() {
  // The replaced states go first, so that the next writer finds their buffers unshared.
  for (Write& write : writes_) write.state = nullptr;
  for (const Write& write : writes_) {
    if (write.is_secluded) write.object->state_mutex_.unlock();
    write.object->writer_mutex_.unlock();
  }
  writes_.clear();
}

}  // namespace gradwire
