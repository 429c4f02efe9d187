#include "server/queued_calls.h"

#include <grpcpp/alarm.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/engine/errors.h"
#include "server/calls.h"
#include "server/steps.h"
#include "server/streams.h"

namespace gradwire::server {
namespace {

using google::protobuf::Message;
using Codec = grpc::SerializationTraits<Message>;

constexpr size_t kMaxQuickRequestBytes = 256 << 10;

absl::Status NoThread() {
  return Failure(Reason::kLimitExceeded, "the system gives the server no more threads");
}

// Searching a parsed step for references would be a tenth of a small call's work.
bool MayHoldReferences(const grpc::ByteBuffer& bytes) {
  grpc::Slice slice;
  if (bytes.Length() > kMaxQuickRequestBytes || !bytes.DumpToSingleSlice(&slice).ok()) return true;
  return std::memchr(slice.begin(), Labels::kReferenceMark, slice.size()) != nullptr;
}

// It owns itself, and ends once gRPC has reported both its last operation and the call's end.
class QueuedCall {
 public:
  QueuedCall(const QueuedCall&) = delete;
  QueuedCall& operator=(const QueuedCall&) = delete;
  virtual ~QueuedCall() = default;

 protected:
  QueuedCall(EventLoop& loop, Gate& gate, const ServedMethod& method)
      : user_(loop), loop_(loop), gate_(gate), method_(method) {
    context_.AsyncNotifyWhenDone(&on_done_);
  }

  virtual void ExpectNextCall() = 0;
  virtual void Begin() = 0;

  // These give the tag for an operation. Another thread may have the call as soon as that starts.
  void* Then(EventLoop::Handler handler) { return &(next_ = std::move(handler)); }
  void* ThenEnd() {
    return Then([this](bool /*ok*/) { Release(); });
  }
  void* ThenBegin() {
    return Then([this](bool ok) {
      if (!ok) return delete this;  // The server has shut down. There was no call, so none ends.
      ExpectNextCall();
      user_.Activate();
      visit_.emplace(gate_, method_, context_, [this] { return is_cancelled_.load(); });
      Begin();
    });
  }

  absl::Status Prepare(const ServedMethod& method) const {
    if (loop_.PrepareToWork(method.seems_quick()) || method.is_always_admitted)
      return absl::OkStatus();
    return NoThread();
  }

  absl::Status Parse(Message& request) {
    if (bytes_.Length() > kMaxQuickRequestBytes && !loop_.PrepareToWork(/*expects_quick=*/false))
      return NoThread();
    gate_.metrics().RecordBytes(bytes_.Length(), 0);
    if (Codec::Deserialize(&bytes_, &request).ok()) return absl::OkStatus();
    return InvalidRequest("the request's bytes are no valid ", request.GetDescriptor()->name());
  }

  absl::Status Serialize(const Message& reply) {
    bool is_owned = false;
    bytes_.Clear();
    if (!Codec::Serialize(reply, &bytes_, &is_owned).ok())
      return Failure(Reason::kServerFault, "the reply cannot be serialized");
    gate_.metrics().RecordBytes(0, bytes_.Length());
    return absl::OkStatus();
  }

  EventLoop& loop() const { return loop_; }
  Gate& gate() const { return gate_; }
  const ServedMethod& method() const { return method_; }
  grpc::ServerContext& context() { return context_; }
  Visit& visit() { return *visit_; }
  // A request, and then its reply.
  grpc::ByteBuffer& bytes() { return bytes_; }
  grpc::ByteBuffer TakeBytes() {
    grpc::ByteBuffer taken;
    taken.Swap(&bytes_);
    return taken;
  }

  void Hold() { ++holds_; }
  void Release() {
    if (--holds_ == 0) delete this;
  }

 private:
  EventLoop::User user_;
  EventLoop& loop_;
  Gate& gate_;
  const ServedMethod& method_;
  grpc::ServerContext context_;
  grpc::ByteBuffer bytes_;
  std::optional<Visit> visit_;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<int> holds_ = 2;
  EventLoop::Handler next_;
  EventLoop::Handler on_done_ = [this](bool /*ok*/) {
    is_cancelled_ = context_.IsCancelled();
    Release();
  };
};

class UnaryCall final : public QueuedCall {
 public:
  UnaryCall(EventLoop& loop, Gate& gate, MessageTypes types, RequestUnary request_call)
      : QueuedCall(loop, gate, gate.MethodOf(types.request->GetDescriptor())),
        types_(types),
        request_call_(std::move(request_call)) {}

  void Expect() { RequestUnary{request_call_}(&context(), &bytes(), &writer_, ThenBegin()); }

 private:
  void ExpectNextCall() override {
    ServeUnaryCalls(loop(), gate(), types_, std::move(request_call_));
  }

  void Begin() override {
    const grpc::Status status = visit().End(
        visit().Run([&](Backend& backend, const Caller& caller) { return Run(backend, caller); }));
    status.ok() ? writer_.Finish(TakeBytes(), status, ThenEnd())
                : writer_.FinishWithError(status, ThenEnd());
  }

  absl::Status Run(Backend& backend, const Caller& caller) {
    GW_RETURN_IF_ERROR(caller.CheckPresent());
    GW_RETURN_IF_ERROR(Prepare(method()));
    const std::unique_ptr<Message> request(types_.request->New());
    const std::unique_ptr<Message> reply(types_.reply->New());
    GW_RETURN_IF_ERROR(Parse(*request));
    GW_RETURN_IF_ERROR(request->GetDescriptor() == v1::RunBatchRequest::descriptor()
                           ? RunBatch(static_cast<v1::RunBatchRequest&>(*request),
                                      static_cast<v1::RunBatchResponse&>(*reply), backend, caller)
                           : RunCall(*request, *reply, backend, caller));
    return Serialize(*reply);
  }

  const MessageTypes types_;
  RequestUnary request_call_;
  UnaryWriter writer_{&context()};
};

class StreamCall final : public QueuedCall {
 public:
  StreamCall(EventLoop& loop, Gate& gate, RequestStream request_call)
      : QueuedCall(loop, gate, gate.MethodOf(v1::RunStreamRequest::descriptor())),
        request_call_(std::move(request_call)) {}

  void Expect() { RequestStream{request_call_}(&context(), &stream_, ThenBegin()); }

 private:
  void ExpectNextCall() override { ServeStepStreams(loop(), gate(), std::move(request_call_)); }

  void Begin() override {
    const absl::Status admitted = CheckPresent();
    admitted.ok() ? Read() : End(admitted);
  }

  absl::Status CheckPresent() {
    return visit().Run(
        [](Backend& /*backend*/, const Caller& caller) { return caller.CheckPresent(); });
  }

  void Read() {
    stream_.Read(&bytes(), Then([this](bool ok) { ok ? Answer() : EndAfterLastStep(); }));
  }

  void Answer() {
    Stopwatch stopwatch;
    const ServedMethod* step_method = nullptr;
    // Freed once the answer is on its way.
    v1::RunStreamRequest request;
    v1::RunStreamResponse reply;
    const absl::Status status = visit().Run([&](Backend& backend, const Caller& caller) {
      const bool may_refer = MayHoldReferences(bytes());
      GW_RETURN_IF_ERROR(Parse(request));
      if (const auto* field =
              v1::Step::descriptor()->FindFieldByNumber(request.step().call_case())) {
        step_method = &gate().MethodOf(field->message_type());
        GW_RETURN_IF_ERROR(Prepare(*step_method));
      }
      GW_RETURN_IF_ERROR(RunStreamStep(request, reply, may_refer, labels_, backend, caller));
      return Serialize(reply);
    });
    if (step_method != nullptr) visit().Record(*step_method, status, stopwatch.Lap());
    if (!status.ok()) return End(status);
    stream_.Write(TakeBytes(), Then([this](bool ok) { ok ? Read() : End(ClientHasGone()); }));
  }

  // A cancellation also ends the requests, and its own event is just behind in the queue.
  void EndAfterLastStep() {
    Hold();  // Set goes on using the alarm after it has gone off.
    alarm_.emplace().Set(&loop().queue(), gpr_inf_past(GPR_CLOCK_MONOTONIC),
                         Then([this](bool /*ok*/) { End(CheckPresent()); }));
    Release();
  }

  void End(const absl::Status& status) { stream_.Finish(visit().End(status), ThenEnd()); }

  RequestStream request_call_;
  StepStream stream_{&context()};
  Labels labels_;
  std::optional<grpc::Alarm> alarm_;
};

}  // namespace

void ServeUnaryCalls(EventLoop& loop, Gate& gate, MessageTypes types, RequestUnary request_call) {
  (new UnaryCall(loop, gate, types, std::move(request_call)))->Expect();
}

void ServeStepStreams(EventLoop& loop, Gate& gate, RequestStream request_call) {
  (new StreamCall(loop, gate, std::move(request_call)))->Expect();
}

}  // namespace gradwire::server
