#include "core/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>
#include <vector>

namespace gradwire::cpu {
namespace {

TEST(ThreadPoolTest, EveryPartRunsOnce) {
  ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    std::vector<int> runs(1 + round % 9);
    pool.Run(static_cast<int>(runs.size()), [&](int part, int /*thread*/) { ++runs[part]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(ThreadPoolTest, AllThreadsWorkAtOnceUnderNumbersOfTheirOwn) {
  ThreadPool pool(3);
  std::latch all_started(3);
  std::vector<int> parts_by_thread(3);
  pool.Run(3, [&](int /*part*/, int thread) {
    ++parts_by_thread[thread];
    all_started.arrive_and_wait();
  });
  EXPECT_EQ(parts_by_thread, std::vector<int>(3, 1));
}

TEST(ThreadPoolTest, EachThreadStartsOnItsOwnShare) {
  ThreadPool pool(3);
  std::latch all_started(3);
  std::vector<int> first_parts(3, -1);
  pool.Run(12, [&](int part, int thread) {
    if (first_parts[thread] >= 0) return;
    first_parts[thread] = part;
    all_started.arrive_and_wait();
  });
  EXPECT_EQ(first_parts, (std::vector<int>{0, 4, 8}));
}

}  // namespace
}  // namespace gradwire::cpu
