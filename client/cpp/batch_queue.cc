// Holds steps back until they are waited for, and sends them in as few messages as they fit in.
#include <atomic>
#include <deque>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/step_queue.h"
#include "client/cpp/transfer.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::client {
namespace {

constexpr int kMaxSteps = 10'000;

// Labels are part of a batch's work, so a repeat under the caller's id must have the same ones.
std::string LabelPrefix(const RequestId& request_id) {
  static std::atomic<int64_t> batch_count = 0;
  return request_id.empty() ? absl::StrCat("b", ++batch_count)
                            : absl::StrCat("r", std::hash<std::string>()(request_id));
}

class BatchQueue final : public StepQueue {
 public:
  BatchQueue(std::shared_ptr<Connection> connection, RequestId request_id)
      : StepQueue(std::move(connection)),
        request_id_(std::move(request_id)),
        label_prefix_(LabelPrefix(request_id_)) {}

  std::string NextLabel() const override { return absl::StrCat(label_prefix_, "_", steps_added()); }

  absl::Status WaitFor(int64_t step_count) override {
    while (steps_done_ < step_count && failure_.ok()) {
      if (absl::Status status = SendOneMessage(); !status.ok()) Fail(std::move(status));
    }
    return steps_done_ < step_count ? failure_ : absl::OkStatus();
  }

  void Abandon() override { Fail(absl::CancelledError("the batch ended before it was sent")); }

  int64_t steps_done() const override { return steps_done_; }

 private:
  void Enqueue(QueuedStep step) override {
    if (failure_.ok()) unanswered_.push_back(std::move(step));
  }

  void Fail(absl::Status status) {
    failure_.Update(std::move(status));
    unanswered_.clear();
  }

  absl::Status SendOneMessage() {
    v1::RunBatchRequest request;
    ASSIGN_OR_RETURN(const Effect effect, EncodeSteps(request));
    request.set_max_bytes(std::numeric_limits<int32_t>::max());
    if (!request_id_.empty()) {
      request.mutable_request_id()->set_id(
          steps_done_ == 0 ? request_id_ : absl::StrCat(request_id_, "/", steps_done_));
    }
    const int step_count = request.steps_size();
    ASSIGN_OR_RETURN(auto response,
                     connection().Call<v1::RunBatchResponse>(std::move(request), effect));
    const int done_count = response.results_size();
    if (response.has_failure() ? done_count >= step_count : done_count != step_count) {
      return absl::InternalError("the reply doesn't match the batch's steps");
    }
    for (v1::StepResult& result : *response.mutable_results()) {
      unanswered_.front().take_result(result);
      unanswered_.pop_front();
      ++steps_done_;
    }
    if (!response.has_failure()) return absl::OkStatus();
    const v1::StepFailure& failure = response.failure();
    return Failure(static_cast<absl::StatusCode>(failure.code()), failure.message(),
                   failure.info().reason());
  }

  // Takes at least one step, and stops before one that is too many or has a mistake.
  absl::StatusOr<Effect> EncodeSteps(v1::RunBatchRequest& request) const {
    Effect effect = request_id_.empty() ? Effect::kReads : Effect::kChanges;
    size_t size_bytes = 0;
    for (const QueuedStep& step : unanswered_) {
      v1::Step message;
      const absl::Status status = step.encode({}, message);
      size_bytes += message.ByteSizeLong();
      if (request.steps().empty()) {
        RETURN_IF_ERROR(status);
      } else if (!status.ok() || size_bytes > kInlineBytes || request.steps_size() == kMaxSteps) {
        break;
      }
      *request.add_steps() = std::move(message);
      if (step.effect == Effect::kChanges) effect = Effect::kChanges;
    }
    return effect;
  }

  const RequestId request_id_;
  const std::string label_prefix_;
  std::deque<QueuedStep> unanswered_;
  int64_t steps_done_ = 0;
  absl::Status failure_;
};

}  // namespace

std::shared_ptr<StepQueue> MakeBatchQueue(std::shared_ptr<Connection> connection,
                                          RequestId request_id) {
  return std::make_shared<BatchQueue>(std::move(connection), std::move(request_id));
}

}  // namespace gradwire::client
