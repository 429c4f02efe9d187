#include "core/base/lru_cache.h"

#include <gtest/gtest.h>

namespace gradwire {
namespace {

TEST(LruCacheTest, EvictsTheLeastRecentlyUsedToStayInBudget) {
  LruCache<int, char> cache(10);
  cache.Insert(1, 'a', 4);
  cache.Insert(2, 'b', 4);
  EXPECT_EQ(cache.Find(1), 'a');
  cache.Insert(3, 'c', 4);
  EXPECT_EQ(cache.Find(2), std::nullopt);
  EXPECT_EQ(cache.Find(1), 'a');
  EXPECT_EQ(cache.cost(), 8);
}

TEST(LruCacheTest, AValueAboveTheBudgetEvictsNothing) {
  LruCache<int, char> cache(10);
  cache.Insert(1, 'a', 4);
  cache.Insert(2, 'b', 11);
  EXPECT_EQ(cache.Find(1), 'a');
  EXPECT_EQ(cache.Find(2), std::nullopt);
}

}  // namespace
}  // namespace gradwire
