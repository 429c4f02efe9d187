// What only the simulator can show: its own counts of the work, and failures on demand.
#include <future>

#include "core/cuda/cuda_device.h"
#include "tests/core/cuda/loaded_call.h"
#include "tests/cuda_sim/control.h"

namespace gradwire::test {
namespace {

class SimulatedTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(simulator_, nullptr) << "run this under scripts/with-cuda-sim";
    simulator_->Reset();
    device_ = OpenCudaDevice().value();
  }

  cuda_sim::Control* simulator_ = cuda_sim::FindSimulator();
  std::unique_ptr<Device> device_;
};

TEST_F(SimulatedTest, ReportedTrafficIsWhatTheDriverSawAtEverySize) {
  std::vector<std::vector<int64_t>> reported;
  for (const int64_t rows : {3, 700, 20'001}) {
    const Call call = ClassifierCall(rows, 1);
    const LoadedCall loaded(*device_, call);
    // Launched one by one, then captured, then replayed.
    for (int run = 0; run < 3; ++run) {
      simulator_->Reset();
      CallStats stats;
      ASSERT_TRUE(loaded.Run(call.tensors, stats).ok());
      const cuda_sim::Counters seen = simulator_->counters();
      reported.push_back({stats.launches, stats.transfers, stats.host_waits});
      EXPECT_EQ(reported.back(), (std::vector{seen.launches, seen.transfers, seen.host_waits}));
      EXPECT_EQ(reported.back(), reported.front());
    }
  }
}

TEST_F(SimulatedTest, AWarmCallIsOneGraphLaunchAndOneWaitAndAllocatesNothing) {
  const Call call = ClassifierCall(100, 1);
  const LoadedCall loaded(*device_, call);
  CallStats stats;
  ASSERT_TRUE(loaded.Run(call.tensors, stats).ok());
  simulator_->Reset();
  ASSERT_TRUE(loaded.Run(call.tensors, stats).ok());
  EXPECT_EQ(simulator_->counters().graph_launches, 1);
  EXPECT_EQ(simulator_->counters().host_waits, 1);
  EXPECT_EQ(simulator_->counters().allocations, 0);
}

TEST_F(SimulatedTest, TransfersGoOnWhileACallComputes) {
  const Call call = ClassifierCall(100, 1);
  const LoadedCall loaded(*device_, call);
  simulator_->Reset();
  std::future<std::string> round_trip;
  simulator_->DuringNextWait([&] {
    round_trip = std::async(std::launch::async, [&] {
      CallStats unused;
      return device_->Download(device_->Upload({"bytes"}, unused).value(), unused).value()[0];
    });
    EXPECT_EQ(round_trip.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    EXPECT_EQ(simulator_->counters().launches, 0);
  });
  CallStats stats;
  EXPECT_TRUE(IsClose(loaded.Run(call.tensors, stats).value(), ExpectedLoss(call)));
  EXPECT_EQ(round_trip.get(), "bytes");
}

TEST_F(SimulatedTest, ANewBatchSizeLoadsNoModule) {
  ASSERT_TRUE(MatchesReference(*device_, ClassifierCall(100, 1)));
  simulator_->Reset();
  ASSERT_TRUE(MatchesReference(*device_, ClassifierCall(333, 1)));
  EXPECT_EQ(simulator_->counters().modules_loaded, 0);
}

TEST_F(SimulatedTest, AFailedAllocationFailsThatCallAlone) {
  simulator_->FailAllocation(1);
  EXPECT_EQ(RunOnDevice(*device_, ClassifierCall(10, 1)).status().code(),
            absl::StatusCode::kResourceExhausted);
  EXPECT_TRUE(MatchesReference(*device_, ClassifierCall(10, 1)));
}

TEST_F(SimulatedTest, ALostDeviceIsAnErrorAndNeverAResult) {
  simulator_->LoseDeviceAtLaunch(2);
  for (int call = 0; call < 2; ++call) {
    EXPECT_EQ(RunOnDevice(*device_, ClassifierCall(10, 1)).status().code(),
              absl::StatusCode::kInternal);
  }
  simulator_->Reset();
}

TEST_F(SimulatedTest, ClosingTheDeviceFreesAllItsMemory) {
  ASSERT_TRUE(MatchesReference(*device_, ClassifierCall(10, 1)));
  device_.reset();
  EXPECT_EQ(simulator_->counters().live_bytes, 0);
  EXPECT_EQ(simulator_->last_fault(), "");
}

}  // namespace
}  // namespace gradwire::test
