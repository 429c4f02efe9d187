#include "server/request_log.h"

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>
#include <thread>

#include "core/engine/errors.h"
#include "gradwire/v1/derivatives.pb.h"
#include "tests/server/fakes.h"

namespace gradwire::server {
namespace {

using std::chrono::seconds;
// Any message will do as a reply.
using Reply = v1::ServerClock;

class RequestLogTest : public testing::Test {
 protected:
  // As a client library makes it.
  v1::RequestId NewId(const std::string& text) {
    now_ += std::chrono::milliseconds(1);
    v1::ServerClock clock;
    log_.ReadClock(clock);
    v1::RequestId id;
    id.set_id(text);
    id.set_epoch(clock.epoch());
    *id.mutable_issue_time() = clock.now();
    return id;
  }

  // Each run's reply differs, and has at least `padding_bytes`.
  absl::StatusOr<std::string> Send(const v1::RequestId& id, size_t padding_bytes = 0,
                                   const Caller& caller = FakeCaller()) {
    Reply reply;
    const auto outcome = log_.RunOnce({id, kWork}, caller, reply, [&] {
      reply.set_epoch(std::to_string(++runs_) + std::string(padding_bytes, ' '));
      return absl::OkStatus();
    });
    if (!outcome.ok()) return outcome.status();
    return reply.epoch();
  }

  absl::Status Run(const v1::RequestId& id, absl::FunctionRef<absl::Status()> run,
                   const Fingerprint& work = kWork) {
    Reply reply;
    return log_.RunOnce({id, work}, FakeCaller(), reply, run).status();
  }

  // Starts a repeat, and returns once it is waiting for the running copy.
  std::jthread StartRepeat(const v1::RequestId& id, absl::StatusOr<std::string>& result) {
    std::jthread repeat([&] { result = Send(id, 0, waiting_caller_); });
    while (waiting_caller_.looks() == 0) std::this_thread::yield();
    return repeat;
  }

  static constexpr Fingerprint kWork = {1, 2};
  Clock::time_point now_;
  RequestLog log_{{.retention = seconds(100),
                   .max_id_bytes = 10'000,
                   .max_large_reply_bytes = 10'000,
                   .now = [this] { return now_; }}};
  int runs_ = 0;
  FakeCaller waiting_caller_;
};

TEST_F(RequestLogTest, RepeatGetsTheFirstReply) {
  const v1::RequestId id = NewId("a");
  EXPECT_EQ(Send(id).value(), "1");
  EXPECT_EQ(Send(NewId("b")).value(), "2");
  EXPECT_EQ(Send(id).value(), "1");
  EXPECT_EQ(log_.usage().replays, 1);
}

TEST_F(RequestLogTest, OtherWorkUnderTheSameIdIsRefusedEvenWhileTheFirstRuns) {
  const v1::RequestId id = NewId("a");
  const auto reuse = [&] { return ReasonOf(Run(id, absl::OkStatus, {3, 4})); };
  ASSERT_TRUE(Run(id, [&] {
                EXPECT_EQ(reuse(), Reason::kRequestIdReused);
                return absl::OkStatus();
              }).ok());
  EXPECT_EQ(reuse(), Reason::kRequestIdReused);
}

TEST_F(RequestLogTest, FailuresAndExceptionsLeaveTheIdFree) {
  const v1::RequestId id = NewId("a");
  EXPECT_EQ(Run(id, [] { return InvalidRequest("no"); }).message(), "no");
  EXPECT_THROW(Run(id, []() -> absl::Status { throw std::runtime_error("no"); }).IgnoreError(),
               std::runtime_error);
  EXPECT_EQ(Send(id).value(), "1");
}

TEST_F(RequestLogTest, RepeatWaitsForTheRunningCopyAndDoesNotRun) {
  const v1::RequestId id = NewId("a");
  absl::StatusOr<std::string> repeated;
  std::jthread repeat;
  ASSERT_TRUE(Run(id, [&] {
                repeat = StartRepeat(id, repeated);
                return absl::OkStatus();
              }).ok());
  repeat.join();
  EXPECT_TRUE(repeated.ok());
  EXPECT_EQ(runs_, 0);
}

TEST_F(RequestLogTest, WaitingRepeatRunsIfTheFirstCopyFails) {
  const v1::RequestId id = NewId("a");
  absl::StatusOr<std::string> repeated;
  std::jthread repeat;
  ASSERT_FALSE(Run(id, [&] {
                 repeat = StartRepeat(id, repeated);
                 return ClientHasGone();
               }).ok());
  repeat.join();
  EXPECT_EQ(repeated.value(), "1");
}

TEST_F(RequestLogTest, RepeatStopsWaitingOnceItsClientHasGone) {
  const v1::RequestId id = NewId("a");
  ASSERT_TRUE(Run(id, [&] {
                EXPECT_EQ(ReasonOf(Send(id, 0, FakeCaller(0)).status()), Reason::kCancelled);
                return absl::OkStatus();
              }).ok());
}

TEST_F(RequestLogTest, RetryPastTheRetentionNeverRuns) {
  const v1::RequestId id = NewId("a");
  ASSERT_TRUE(Send(id, 2000).ok());
  now_ += seconds(99);
  log_.Sweep();
  EXPECT_TRUE(Send(id).ok());
  now_ += seconds(1);
  log_.Sweep();
  EXPECT_EQ(log_.usage().size_bytes, 0);
  EXPECT_EQ(ReasonOf(Send(id).status()), Reason::kOutcomeUnknown);
  EXPECT_EQ(runs_, 1);
}

TEST_F(RequestLogTest, ForgottenIdWithNoIssueTimeRunsAsANewOne) {
  const auto id = FromText<v1::RequestId>("id: 'a'");
  ASSERT_TRUE(Send(id).ok());
  now_ += seconds(100);
  log_.Sweep();
  EXPECT_EQ(Send(id).value(), "2");
}

TEST_F(RequestLogTest, RetryFromBeforeARestartNeverRuns) {
  v1::RequestId id = NewId("a");
  id.set_epoch("of another run");
  EXPECT_EQ(ReasonOf(Send(id).status()), Reason::kOutcomeUnknown);
  id.clear_epoch();
  id.mutable_issue_time()->set_seconds(id.issue_time().seconds() - 1);
  EXPECT_EQ(ReasonOf(Send(id).status()), Reason::kOutcomeUnknown);
  EXPECT_EQ(runs_, 0);
}

TEST_F(RequestLogTest, CallWhoseReplyWasDroppedDoesNotRunAgainEvenWithNoIssueTime) {
  const auto dropped = FromText<v1::RequestId>("id: 'dropped'");
  const auto too_large = FromText<v1::RequestId>("id: 'too large'");
  const v1::RequestId small = NewId("small");
  ASSERT_TRUE(Send(small).ok() && Send(dropped, 6000).ok() && Send(NewId("next"), 6000).ok());
  ASSERT_TRUE(Send(too_large, 20'000).ok());
  EXPECT_EQ(ReasonOf(Send(dropped).status()), Reason::kOutcomeUnknown);
  EXPECT_EQ(ReasonOf(Send(too_large).status()), Reason::kOutcomeUnknown);
  EXPECT_EQ(Send(small).value(), "1");
  EXPECT_EQ(runs_, 4);
}

TEST_F(RequestLogTest, WorkThatIsSlowToArriveRunsOnceHoweverOldItsIdGrows) {
  const v1::RequestId slow = NewId("slow");
  const v1::RequestId abandoned = NewId("abandoned");
  for (const v1::RequestId& id : {slow, slow, abandoned}) {
    ASSERT_TRUE(log_.ExpectIfNew(id, FakeCaller()).value());
  }
  log_.StopExpecting(abandoned);
  now_ += seconds(1000);
  EXPECT_EQ(ReasonOf(Send(abandoned).status()), Reason::kOutcomeUnknown);
  EXPECT_EQ(Send(slow).value(), "1");
  EXPECT_FALSE(log_.ExpectIfNew(slow, FakeCaller()).value());

  // The second copy is still arriving when the first is forgotten.
  log_.StopExpecting(slow);
  now_ += seconds(1000);
  log_.Sweep();
  EXPECT_EQ(ReasonOf(Send(slow).status()), Reason::kOutcomeUnknown);
}

TEST_F(RequestLogTest, BadIdsAndTimesFarAheadAreRefused) {
  EXPECT_EQ(ReasonOf(Send(NewId("")).status()), Reason::kInvalidRequest);
  EXPECT_EQ(ReasonOf(Send(NewId(std::string(257, 'a'))).status()), Reason::kInvalidRequest);
  v1::RequestId id = NewId("a");
  id.mutable_issue_time()->set_seconds(std::numeric_limits<int64_t>::max());
  EXPECT_EQ(ReasonOf(Send(id).status()), Reason::kInvalidRequest);
  EXPECT_EQ(runs_, 0);
}

TEST_F(RequestLogTest, NoRetryRunsTwiceWhateverIsForgottenAndTheBudgetsHold) {
  std::mt19937 random(1);
  std::vector<std::pair<v1::RequestId, std::string>> sent;
  for (int i = 0; i < 3000; ++i) {
    now_ += seconds(random() % 100 == 0 ? 60 : 1);
    v1::RequestId id = NewId(std::to_string(i));
    // Some clients' clocks run fast.
    id.mutable_issue_time()->set_seconds(id.issue_time().seconds() + (i % 5 == 0 ? 3 : 0));
    sent.emplace_back(id, Send(id, random() % 3 == 0 ? random() % 5000 : 0).value());

    const auto& [old_id, first_reply] = sent[i - random() % std::min(i + 1, 60)];
    const absl::StatusOr<std::string> repeated = Send(old_id);
    ASSERT_TRUE(repeated.ok() ? *repeated == first_reply
                              : ReasonOf(repeated.status()) == Reason::kOutcomeUnknown);
    ASSERT_LE(log_.usage().size_bytes, 20'000);
  }
  EXPECT_EQ(runs_, 3000);
  EXPECT_GT(log_.usage().replays, 500);
  EXPECT_GT(log_.usage().unknown_outcomes, 500);
}

Fingerprint WorkOf(const std::string& text) {
  auto request = FromText<v1::EvaluateRequest>(text);
  const std::string before = request.DebugString();
  const Fingerprint work = FingerprintOf(request);
  EXPECT_EQ(request.DebugString(), before);
  return work;
}

TEST(FingerprintTest, IdReleasesAndLeaseAreNoPartOfTheWorkButANameIs) {
  const std::string work = "computation { text: 'y = 1' } ";
  EXPECT_EQ(WorkOf(work),
            WorkOf(work + "request_id { id: 'a' } release: 'b' lifetime { lease: 'c' }"));
  EXPECT_NE(WorkOf(work), WorkOf(work + "lifetime { name: 'c' }"));
  EXPECT_NE(WorkOf(work), WorkOf("computation { text: 'y = 2' }"));
}

TEST(FingerprintTest, OneByteOfALargeTensorMakesADifference) {
  const auto work_with = [](int position) {
    std::string data(100'000, 'a');
    data[position] = 'b';
    return WorkOf("computation { inputs { tensor { data: '" + data + "' } } }");
  };
  EXPECT_EQ(work_with(99'999), work_with(99'999));
  EXPECT_NE(work_with(99'999), work_with(99'998));
}

TEST(FingerprintTest, OrderOfAMapMakesNoDifference) {
  std::string forwards;
  std::string backwards;
  for (int i = 0; i < 50; ++i) {
    const std::string entry = absl::StrCat("constants { key: 'c", i, "' value { int_value: 1 } }");
    forwards += entry;
    backwards.insert(0, entry);
  }
  EXPECT_EQ(WorkOf("computation {" + forwards + "}"), WorkOf("computation {" + backwards + "}"));
}

}  // namespace
}  // namespace gradwire::server
