#include "core/engine/shared_cache.h"

#include <gtest/gtest.h>

#include <new>
#include <thread>

#include "absl/synchronization/notification.h"

namespace gradwire {
namespace {

struct Sized {
  int64_t size_bytes = 100;
  int64_t footprint_bytes() const { return size_bytes; }
};

using Cache = SharedCache<Sized>;
using Made = absl::StatusOr<Cache::Pointer>;

Made Make() { return std::make_shared<Sized>(); }

Made Get(Cache& cache, const std::string& key, absl::FunctionRef<Made()> make = Make) {
  CallStats stats;
  return cache.Get(key, stats, make);
}

TEST(SharedCacheTest, StaysWithinItsBudgetAndKeepsTheRecent) {
  Cache cache(1000);
  const Made favourite = Get(cache, "favourite");
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(Get(cache, std::to_string(i)).ok());
    ASSERT_EQ(Get(cache, "favourite"), favourite);
    ASSERT_LE(cache.usage().size_bytes, 1000);
  }
  EXPECT_EQ(cache.usage().misses, 101);
}

TEST(SharedCacheTest, OneKeyIsMadeOnceAndDelaysNoOther) {
  Cache cache(1000);
  absl::Notification started;
  absl::Notification may_finish;
  Made first;
  Made second;
  std::thread maker([&] {
    first = Get(cache, "slow", [&] {
      started.Notify();
      may_finish.WaitForNotification();
      return Make();
    });
  });
  started.WaitForNotification();
  std::thread waiter([&] { second = Get(cache, "slow"); });
  EXPECT_TRUE(Get(cache, "other").ok());
  may_finish.Notify();
  maker.join();
  waiter.join();
  EXPECT_EQ(first, second);
  EXPECT_EQ(cache.usage().misses, 2);
}

TEST(SharedCacheTest, NeitherAnErrorNorAnExceptionIsRemembered) {
  Cache cache(1000);
  EXPECT_FALSE(Get(cache, "key", []() -> Made { return absl::InternalError("no"); }).ok());
  EXPECT_THROW(Get(cache, "key", []() -> Made { throw std::bad_alloc(); }).IgnoreError(),
               std::bad_alloc);
  EXPECT_TRUE(Get(cache, "key").ok());
}

}  // namespace
}  // namespace gradwire
