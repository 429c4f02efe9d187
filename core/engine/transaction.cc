#include "core/engine/transaction.h"

#include <algorithm>
#include <stdexcept>

#include "core/base/stopwatch.h"

namespace gradwire {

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

void Transaction::StageErased(SharedObject& object, std::shared_ptr<const void> state) {
  for (Write& write : writes_) {
    if (write.object.get() == &object) {
      write.state = std::move(state);
      return;
    }
  }
  throw std::logic_error("a transaction wrote to an object that it had not locked");
}

void Transaction::Commit() {
  // Whoever has seen one of the new states can no longer see any of the old ones.
  for (const Write& write : writes_) write.object->state_mutex_.lock();
  for (Write& write : writes_) {
    if (write.state != nullptr) write.object->state_.swap(write.state);
    write.object->state_mutex_.unlock();
  }
  Unlock();
}

void Transaction::Unlock() {
  for (const Write& write : writes_) write.object->writer_mutex_.unlock();
  writes_.clear();
}

}  // namespace gradwire
