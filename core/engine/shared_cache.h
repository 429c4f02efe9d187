#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/base/lru_cache.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/device/device.h"

namespace gradwire {

struct CacheUsage {
  int64_t size_bytes = 0;
  int64_t hits = 0;
  int64_t misses = 0;
};

// Compiled things, shared by all calls within a byte budget. A Value has footprint_bytes(), and
// stays usable after eviction. Thread-safe.
template <typename Value>
class SharedCache {
 public:
  using Pointer = std::shared_ptr<Value>;

  explicit SharedCache(int64_t budget_bytes) : values_(budget_bytes) {}

  // Calls `make` on first use, under no lock. Callers with the same key wait for that one, and
  // others don't. A failure is not kept. The whole time of a miss goes into stats.compile_seconds.
  absl::StatusOr<Pointer> Get(const std::string& key, CallStats& stats,
                              absl::FunctionRef<absl::StatusOr<Pointer>()> make) {
    if (Pointer found = FindOrClaim(key, stats)) return found;
    const absl::Cleanup give_up_claim = [&] {
      const absl::MutexLock lock(&mutex_);
      claimed_.erase(key);
      claim_ended_.SignalAll();
    };

    const double earlier_seconds = stats.compile_seconds;
    Stopwatch stopwatch;
    GW_ASSIGN_OR_RETURN(Pointer value, make());
    stats.compile_seconds = earlier_seconds + stopwatch.Lap();

    // The cache holds the key twice.
    const int64_t size_bytes = value->footprint_bytes() + 2 * static_cast<int64_t>(key.size());
    const absl::MutexLock lock(&mutex_);
    values_.Insert(key, value, size_bytes);
    return value;
  }

  CacheUsage usage() const {
    const absl::MutexLock lock(&mutex_);
    return {.size_bytes = values_.cost(), .hits = hits_, .misses = misses_};
  }

 private:
  // Null means that the caller now has the job of making the value.
  Pointer FindOrClaim(const std::string& key, CallStats& stats) {
    const absl::MutexLock lock(&mutex_);
    while (true) {
      if (auto found = values_.Find(key)) {
        ++hits_;
        return *std::move(found);
      }
      if (claimed_.insert(key).second) {
        ++misses_;
        return nullptr;
      }
      Stopwatch stopwatch;
      claim_ended_.Wait(&mutex_);
      stats.compile_seconds += stopwatch.Lap();
    }
  }

  mutable absl::Mutex mutex_;
  absl::CondVar claim_ended_;
  LruCache<std::string, Pointer> values_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<std::string> claimed_ ABSL_GUARDED_BY(mutex_);
  int64_t hits_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t misses_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gradwire
