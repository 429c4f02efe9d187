#include "server/steps.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/calls.h"
#include "server/error_details.h"
#include "server/labels.h"
#include "server/log.h"
#include "server/tensor_codec.h"

namespace gradwire::server {
namespace {

using google::protobuf::FieldDescriptor;

constexpr int kMaxSteps = 10'000;
constexpr int64_t kDefaultReplyBytes = 4 << 20;
// The tags and lengths around a step's reply.
constexpr int64_t kResultOverheadBytes = 16;
// Kept free for a failure. All but the overhead is for its message, which may have more if it fits.
constexpr int64_t kFailureBytes = 512;
constexpr int64_t kFailureOverheadBytes = 64;

// Null if the step has no call. Its reply is the field of StepResult with the same number.
const FieldDescriptor* CallField(const v1::Step& step) {
  return v1::Step::descriptor()->FindFieldByNumber(step.call_case());
}

google::protobuf::Message& CallOf(v1::Step& step) {
  return *step.GetReflection()->MutableMessage(&step, CallField(step));
}

absl::Status RunStep(v1::Step& step, v1::StepResult& result, Labels& labels, Backend& backend,
                     const Caller& caller, std::optional<int64_t> room_bytes,
                     bool may_refer = true) {
  if (CallField(step) == nullptr)
    return InvalidRequest("the step has no call that this server knows");
  GW_RETURN_IF_ERROR(may_refer ? labels.Prepare(step) : labels.CheckLabelOf(step));
  google::protobuf::Message& reply = *result.GetReflection()->MutableMessage(
      &result, v1::StepResult::descriptor()->FindFieldByNumber(step.call_case()));
  GW_RETURN_IF_ERROR(RunCall(CallOf(step), reply, backend, caller, room_bytes));
  labels.Record(step, result);
  return absl::OkStatus();
}

class Batch {
 public:
  Batch(v1::RunBatchRequest& request, v1::RunBatchResponse& reply, Backend& backend,
        const Caller& caller)
      : request_(request), reply_(reply), backend_(backend), caller_(caller) {}

  absl::Status Run() {
    GW_RETURN_IF_ERROR(CheckRequest());
    if (request_.has_request_id()) {
      GW_RETURN_IF_ERROR(RunOnce());
      // The steps that are left may need what is to be released.
      if (WasCutShort()) return absl::OkStatus();
    } else {
      Advance();
    }
    // A reference to a step that was not done stays as it is, and counts as a dead handle.
    for (std::string& handle : *request_.mutable_release()) labels_.Resolve(handle).IgnoreError();
    return ReleaseNow(request_.release(), backend_, caller_);
  }

 private:
  absl::Status CheckRequest() const {
    if (request_.steps_size() > kMaxSteps) {
      return Failure(Reason::kLimitExceeded, "the batch has ", request_.steps_size(),
                     " steps, and the limit is ", kMaxSteps, ": use RunStream");
    }
    if (request_.max_bytes() < 0) return InvalidRequest("max_bytes is negative");
    for (const std::string& handle : request_.release()) {
      GW_RETURN_IF_ERROR(HandleTable::CheckIsNotLease(handle));
    }
    return absl::OkStatus();
  }

  Fingerprint Work() {
    Fingerprinter work;
    for (v1::Step& step : *request_.mutable_steps()) {
      work.AddBytes(absl::StrCat("Step ", step.label().size(), ":", step.label()));
      if (CallField(step) != nullptr) work.AddWork(CallOf(step));
    }
    return work.Finish();
  }

  // A copy whose client went away is remembered with the steps that it did. The next copy starts
  // from that reply, and is remembered as a further part of the same request.
  absl::Status RunOnce() {
    const Fingerprint work = Work();
    for (int part = 0;; ++part) {
      bool ran = false;
      const auto outcome =
          backend_.requests.RunOnce({request_.request_id(), work, part}, caller_, reply_, [&] {
            ran = true;
            Advance();
            // Where nothing was done, nothing is remembered.
            return reply_.results().empty() ? absl::AbortedError("") : absl::OkStatus();
          });
      if (ran) return absl::OkStatus();
      if (!outcome.ok() || !WasCutShort()) return outcome.status();
    }
  }

  bool WasCutShort() const {
    return reply_.failure().code() == static_cast<int>(absl::StatusCode::kCancelled);
  }

  // Runs the steps that the reply has no result for yet, up to the first that fails.
  void Advance() {
    reply_.clear_failure();
    const absl::Status status = CatchExceptions([&] { return RunRemainingSteps(); });
    if (status.ok()) return;
    if (ReasonOf(status) == Reason::kServerFault) {
      LogError(absl::StrCat("a step of a batch failed: ", status.message()));
    }
    const int64_t free_bytes = std::max(MaxReplyBytes() - used_bytes_, kFailureBytes);
    v1::StepFailure& failure = *reply_.mutable_failure();
    failure.set_code(status.raw_code());
    failure.set_message(Shorten(DetailsOf(status).message, free_bytes - kFailureOverheadBytes));
    *failure.mutable_info() = InfoOf(status);
  }

  absl::Status RunRemainingSteps() {
    for (int i = 0; i < request_.steps_size(); ++i) {
      v1::Step& step = *request_.mutable_steps(i);
      if (i < reply_.results_size()) {
        GW_RETURN_IF_ERROR(labels_.Prepare(step));
        labels_.Record(step, reply_.results(i));
      } else {
        GW_RETURN_IF_ERROR(caller_.CheckPresent());
        const int64_t room_bytes =
            MaxReplyBytes() - used_bytes_ - kResultOverheadBytes - kFailureBytes;
        v1::StepResult result;
        GW_RETURN_IF_ERROR(RunStep(step, result, labels_, backend_, caller_, room_bytes));
        *reply_.add_results() = std::move(result);
      }
      used_bytes_ += static_cast<int64_t>(reply_.results(i).ByteSizeLong()) + kResultOverheadBytes;
    }
    return absl::OkStatus();
  }

  int64_t MaxReplyBytes() const {
    if (request_.max_bytes() == 0) return kDefaultReplyBytes;
    return std::min<int64_t>(request_.max_bytes(), kMaxMessageBytes);
  }

  v1::RunBatchRequest& request_;
  v1::RunBatchResponse& reply_;
  Backend& backend_;
  const Caller& caller_;
  Labels labels_;
  int64_t used_bytes_ = 0;  // By the results so far.
};

}  // namespace

absl::Status RunBatch(v1::RunBatchRequest& request, v1::RunBatchResponse& reply, Backend& backend,
                      const Caller& caller) {
  return Batch(request, reply, backend, caller).Run();
}

absl::Status RunStreamStep(v1::RunStreamRequest& request, v1::RunStreamResponse& reply,
                           bool may_refer, Labels& labels, Backend& backend, const Caller& caller) {
  GW_RETURN_IF_ERROR(caller.CheckWanted());
  return RunStep(*request.mutable_step(), *reply.mutable_result(), labels, backend, caller,
                 /*room_bytes=*/std::nullopt, may_refer);
}

}  // namespace gradwire::server
