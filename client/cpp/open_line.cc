#include "client/cpp/open_line.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/time/clock.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::client {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int kLoopCalls = 8;
constexpr absl::Duration kLoopPause = absl::Milliseconds(20);
constexpr std::chrono::seconds kHangUpPatience(1);

// Null for a request that cannot be a step.
const FieldDescriptor* StepFieldOf(const Message& request) {
  const google::protobuf::OneofDescriptor& calls = *v1::Step::descriptor()->oneof_decl(0);
  for (int i = 0; i < calls.field_count(); ++i) {
    if (calls.field(i)->message_type() == request.GetDescriptor()) return calls.field(i);
  }
  return nullptr;
}

// Returns once the server has let go of the stream, unless it has stopped answering.
void HangUp(std::unique_ptr<StreamCall> stream) {
  if (stream == nullptr) return;
  const auto ended = std::async(std::launch::async, [&] {
    stream->CloseWrites();
    stream->Finish().IgnoreError();
  });
  if (ended.wait_for(kHangUpPatience) == std::future_status::timeout) stream->Cancel();
}

}  // namespace

OpenLine::~OpenLine() { HangUp(std::move(stream_)); }

absl::Status OpenLine::Call(Message& request, Message& response, absl::Time deadline) {
  std::optional<absl::Status> status;
  // A second thread must not wait for the first.
  if (mutex_.TryLock()) {
    // A step has no deadline of its own.
    const FieldDescriptor* field =
        deadline == absl::InfiniteFuture() ? StepFieldOf(request) : nullptr;
    const bool goes_on = field != nullptr && absl::Now() - last_end_ < kLoopPause;
    streak_ = goes_on ? std::min(streak_ + 1, kLoopCalls) : 0;
    if (streak_ == kLoopCalls) status = TryStep(field, request, response);
    if (!status) {
      HangUp(std::move(stream_));
      status = channel_.Call(request, response, deadline);
    }
    last_end_ = absl::Now();
    mutex_.Unlock();
  }
  return status ? *std::move(status) : channel_.Call(request, response, deadline);
}

std::optional<absl::Status> OpenLine::TryStep(const FieldDescriptor* field, Message& request,
                                              Message& response) {
  const bool is_new = stream_ == nullptr;
  if (is_new) stream_ = channel_.StartStream();

  v1::RunStreamRequest outgoing;
  v1::Step::GetReflection()->UnsafeArenaSetAllocatedMessage(outgoing.mutable_step(), &request,
                                                            field);
  const bool is_sent = stream_->Write(outgoing);
  static_cast<void>(
      v1::Step::GetReflection()->UnsafeArenaReleaseMessage(outgoing.mutable_step(), field));
  v1::RunStreamResponse incoming;
  if (is_sent && stream_->Read(incoming)) {
    const FieldDescriptor* reply = v1::StepResult::descriptor()->FindFieldByNumber(field->number());
    response.GetReflection()->Swap(&response, v1::StepResult::GetReflection()->MutableMessage(
                                                  incoming.mutable_result(), reply));
    return absl::OkStatus();
  }
  streak_ = 0;
  absl::Status status = std::exchange(stream_, nullptr)->Finish();
  // A tenant at its limit gets no stream, but some calls of their own, such as Release.
  if (!is_sent || (is_new && absl::IsResourceExhausted(status))) return std::nullopt;
  return status.ok() ? absl::UnavailableError("the server ended the stream without an answer")
                     : status;
}

void OpenLine::CloseIfIdleFor(absl::Duration duration) {
  if (!mutex_.TryLock()) return;
  if (absl::Now() - last_end_ >= duration) {
    streak_ = 0;
    HangUp(std::move(stream_));
  }
  mutex_.Unlock();
}

}  // namespace gradwire::client
