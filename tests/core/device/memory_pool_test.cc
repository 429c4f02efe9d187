#include "core/device/memory_pool.h"

#include <gtest/gtest.h>

namespace gradwire {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// Hands out addresses with no memory behind them.
class AddressAllocator : public Allocator {
 public:
  absl::StatusOr<uintptr_t> Allocate(int64_t size_bytes) override { return next_ += size_bytes; }
  void Free(uintptr_t /*address*/, int64_t /*size_bytes*/) override {}

 private:
  uintptr_t next_ = 0;
};

TEST(MemoryPoolTest, ReusesTheLowestAddressWhateverTheOrderOfRelease) {
  MemoryPool pool(std::make_unique<AddressAllocator>(), kMebibyte);
  auto low = pool.Allocate(1000).value();
  auto high = pool.Allocate(1000).value();
  const uintptr_t address = low->address();
  low.reset();
  high.reset();
  EXPECT_EQ(pool.Allocate(1001).value()->address(), address);
  EXPECT_EQ(pool.usage().system_allocations, 2);
}

TEST(MemoryPoolTest, IdleBlocksGiveWayAtTheLimitAndLiveOnesDoNot) {
  MemoryPool pool(std::make_unique<AddressAllocator>(), 3 * kMebibyte);
  ASSERT_TRUE(pool.Allocate(kMebibyte).ok());
  const auto all = pool.Allocate(3 * kMebibyte);
  EXPECT_TRUE(all.ok());
  EXPECT_TRUE(absl::IsResourceExhausted(pool.Allocate(1).status()));
}

TEST(MemoryPoolTest, BlocksOfPastSizesDoNotPileUp) {
  MemoryPool pool(std::make_unique<AddressAllocator>(), kMebibyte * kMebibyte);
  for (int64_t size = 1; size <= 1000; ++size) ASSERT_TRUE(pool.Allocate(size * kMebibyte).ok());
  EXPECT_LE(pool.usage().reserved_bytes, 2400 * kMebibyte);
}

}  // namespace
}  // namespace gradwire
