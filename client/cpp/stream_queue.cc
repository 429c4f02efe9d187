// Sends each step at once. One thread takes the replies and reconnects when it must, and another
// writes, so that neither direction can hold up the other.
#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "client/cpp/step_queue.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::client {
namespace {

// The most steps that may be unanswered.
constexpr int64_t kWindow = 16;
// How long an idle stream's end waits for the server to agree.
constexpr absl::Duration kClosingTimeout = absl::Seconds(1);

class StreamQueue final : public StepQueue {
 public:
  explicit StreamQueue(std::shared_ptr<Connection> connection) : StepQueue(std::move(connection)) {
    static std::atomic<int64_t> stream_count = 0;
    label_prefix_ = absl::StrCat("s", ++stream_count);
    reader_ = std::thread([this] { Run(); });
  }

  ~StreamQueue() override { Abandon(); }

  // The server keeps each label, so they are used again.
  std::string NextLabel() const override {
    return absl::StrCat(label_prefix_, "_", steps_added() % kWindow);
  }

  absl::Status WaitFor(int64_t step_count) override {
    absl::MutexLock lock(&mutex_);
    absl::Time deadline;
    for (int64_t seen = -1; steps_done_ < step_count;) {
      RETURN_IF_ERROR(failure_);
      // Each step has a call's time.
      if (std::exchange(seen, steps_done_) != steps_done_) {
        deadline = absl::Now() + connection().call_timeout();
      }
      if (changed_.WaitWithDeadline(&mutex_, deadline) && seen == steps_done_) {
        Fail(absl::DeadlineExceededError("no answer to a step of the stream"));
        if (call_ != nullptr) call_->Cancel();
      }
    }
    return absl::OkStatus();
  }

  void Abandon() override {
    if (!reader_.joinable()) return;
    {
      absl::MutexLock lock(&mutex_);
      const absl::Time deadline =
          unanswered_.empty() ? absl::Now() + kClosingTimeout : absl::InfinitePast();
      Fail(absl::CancelledError("the stream ended before the step was answered"));
      while (call_ != nullptr && !changed_.WaitWithDeadline(&mutex_, deadline)) {
      }
      if (call_ != nullptr) call_->Cancel();
    }
    reader_.join();
  }

  int64_t steps_done() const override {
    absl::MutexLock lock(&mutex_);
    return steps_done_;
  }

 private:
  struct Entry {
    QueuedStep step;
    // From its first sending on.
    std::optional<Envelope> envelope;
  };

  void Enqueue(QueuedStep step) override {
    if (!WaitFor(steps_added() + 1 - kWindow).ok()) return;
    absl::MutexLock lock(&mutex_);
    if (failure_.ok()) unanswered_.push_back({std::move(step)});
    changed_.SignalAll();
  }

  void Fail(absl::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    failure_.Update(std::move(status));
    for (const Entry& entry : unanswered_) {
      if (entry.envelope) connection().ReturnDropped(entry.envelope->release);
    }
    unanswered_.clear();
    changed_.SignalAll();
  }

  void Run() {
    while (WaitForSteps()) {
      absl::Status status =
          connection().Retry(absl::InfiniteDuration(), [this](absl::Time) { return RunOneCall(); });
      absl::MutexLock lock(&mutex_);
      if (!status.ok()) Fail(std::move(status));
    }
  }

  // False once the stream has ended.
  bool WaitForSteps() {
    absl::MutexLock lock(&mutex_);
    while (failure_.ok() && unanswered_.empty()) changed_.Wait(&mutex_);
    return failure_.ok();
  }

  // Sends the unanswered steps on a new call, and takes replies until it ends. OK means that the
  // next call, if one is needed, has a fresh share of retries.
  absl::Status RunOneCall() {
    const std::unique_ptr<StreamCall> call = connection().channel().StartStream();
    const int64_t done_before = steps_done();
    SetCall(call.get());
    absl::Status mistake;
    std::thread writer([&] { mistake = WriteSteps(*call, done_before); });
    for (v1::RunStreamResponse response; call->Read(response);) Answer(*response.mutable_result());
    SetCall(nullptr);
    writer.join();
    absl::Status status = call->Finish();

    absl::MutexLock lock(&mutex_);
    if (unanswered_.empty() || (IsTransient(status) && steps_done_ > done_before)) {
      return absl::OkStatus();
    }
    status.Update(mistake);
    return status.ok() ? absl::InternalError("the server ended the stream early") : status;
  }

  void SetCall(StreamCall* call) {
    absl::MutexLock lock(&mutex_);
    call_ = call;
    if (call != nullptr && !failure_.ok()) call->Cancel();
    changed_.SignalAll();
  }

  void Answer(v1::StepResult& result) {
    absl::MutexLock lock(&mutex_);
    if (unanswered_.empty()) return;
    unanswered_.front().step.take_result(result);
    unanswered_.pop_front();
    ++steps_done_;
    changed_.SignalAll();
  }

  // Returns the mistake in a step that stopped it, if any.
  absl::Status WriteSteps(StreamCall& call, int64_t first) {
    for (int64_t position = first;; ++position) {
      const absl::StatusOr<std::optional<v1::RunStreamRequest>> request = WaitToEncode(position);
      if (request.ok() && request->has_value() && call.Write(**request)) continue;
      call.CloseWrites();
      return request.status();
    }
  }

  // No value once the call or the stream has ended.
  absl::StatusOr<std::optional<v1::RunStreamRequest>> WaitToEncode(int64_t position) {
    absl::MutexLock lock(&mutex_);
    while (call_ != nullptr && failure_.ok() && !MaySend(position)) changed_.Wait(&mutex_);
    if (call_ == nullptr || !failure_.ok()) return std::nullopt;
    auto& [step, envelope] = unanswered_[position - steps_done_];
    if (!envelope) envelope = {connection().IssueTicket(step.effect), connection().TakeDropped()};
    v1::RunStreamRequest request;
    RETURN_IF_ERROR(step.encode(*envelope, *request.mutable_step()));
    return request;
  }

  // A read runs again when it is sent again, so no change may follow until it has been answered.
  bool MaySend(int64_t position) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (position - steps_done_ >= std::ssize(unanswered_)) return false;
    const auto next = unanswered_.begin() + (position - steps_done_);
    const auto reads = [](const Entry& entry) { return entry.step.effect == Effect::kReads; };
    return reads(*next) || std::none_of(unanswered_.begin(), next, reads);
  }

  std::string label_prefix_;

  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  std::deque<Entry> unanswered_ ABSL_GUARDED_BY(mutex_);
  int64_t steps_done_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  StreamCall* call_ ABSL_GUARDED_BY(mutex_) = nullptr;

  std::thread reader_;
};

}  // namespace

std::shared_ptr<StepQueue> MakeStreamQueue(std::shared_ptr<Connection> connection) {
  return std::make_shared<StreamQueue>(std::move(connection));
}

}  // namespace gradwire::client
