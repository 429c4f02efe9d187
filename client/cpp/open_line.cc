#include "client/cpp/open_line.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::client {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int kLoopCalls = 8;
constexpr absl::Duration kLoopPause = absl::Milliseconds(20);
constexpr absl::Duration kIdleTime = absl::Milliseconds(500);

// Null for a request that cannot be a step.
const FieldDescriptor* StepFieldOf(const Message& request) {
  const google::protobuf::OneofDescriptor& calls = *v1::Step::descriptor()->oneof_decl(0);
  for (int i = 0; i < calls.field_count(); ++i) {
    if (calls.field(i)->message_type() == request.GetDescriptor()) return calls.field(i);
  }
  return nullptr;
}

// It is idle, so there is nothing to wait for.
void HangUp(std::unique_ptr<StreamCall> stream) {
  if (stream == nullptr) return;
  stream->CloseWrites();
  stream->Cancel();
  stream->Finish().IgnoreError();
}

}  // namespace

OpenLine::~OpenLine() { HangUp(std::move(stream_)); }

absl::Status OpenLine::Call(Message& request, Message& response, absl::Time deadline) {
  // A step has no deadline of its own, and a second thread must not wait for the first.
  if (deadline != absl::InfiniteFuture() || !mutex_.TryLock())
    return channel_.Call(request, response, deadline);
  const absl::Cleanup unlock = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    last_end_ = absl::Now();
    mutex_.Unlock();
  };
  streak_ = absl::Now() - last_end_ < kLoopPause ? std::min(streak_ + 1, kLoopCalls) : 0;
  if (std::optional<absl::Status> status = TryStep(request, response)) return *std::move(status);
  return channel_.Call(request, response, deadline);
}

std::optional<absl::Status> OpenLine::TryStep(Message& request, Message& response) {
  const FieldDescriptor* field = StepFieldOf(request);
  if (field == nullptr || (stream_ == nullptr && streak_ < kLoopCalls)) return std::nullopt;
  if (stream_ == nullptr) stream_ = channel_.StartStream();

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
  if (!is_sent) return std::nullopt;
  return status.ok() ? absl::UnavailableError("the server ended the stream without an answer")
                     : status;
}

void OpenLine::CloseIfIdle() {
  if (!mutex_.TryLock()) return;
  std::unique_ptr<StreamCall> idle =
      absl::Now() - last_end_ > kIdleTime ? std::move(stream_) : nullptr;
  mutex_.Unlock();
  HangUp(std::move(idle));
}

}  // namespace gradwire::client
