#include "server/frontend.h"

#include <atomic>
#include <chrono>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "core/base/stopwatch.h"
#include "core/engine/errors.h"
#include "gradwire/v1/service.grpc.pb.h"
#include "server/calls.h"
#include "server/error_details.h"
#include "server/grpc_caller.h"
#include "server/log.h"
#include "server/methods.h"
#include "server/steps.h"
#include "server/transfers.h"

namespace gradwire::server {
namespace {

// A server that is stopping waits for uploads and downloads only while chunks keep moving.
constexpr std::chrono::seconds kTransferPatience(5);

constexpr double kSlowCallSeconds = 1;

// A refusal's own message can quote the client's graph or handles, so only its reason is logged.
void LogCall(absl::string_view method, absl::string_view tenant, absl::string_view request_id,
             const absl::Status& status, double seconds) {
  const std::string reason = status.ok() ? "" : InfoOf(status).reason();
  const std::string code = absl::StatusCodeToString(status.code());
  const std::string time = absl::StrCat(seconds);
  const std::initializer_list<LogField> fields = {{"method", method},         {"tenant", tenant},
                                                  {"request_id", request_id}, {"code", code},
                                                  {"reason", reason},         {"seconds", time}};
  if (status.ok()) return LogSparingly("a long call ended", fields);
  if (ReasonOf(status) == Reason::kServerFault) return LogError(DetailsOf(status).message, fields);
  LogSparingly("a call was refused", fields);
}

// These are quick, and without them a tenant at its limit would lose its leases, or never get
// below.
bool IsAlwaysAdmitted(absl::string_view method) {
  return absl::StrContains(method, "Lease") || method == "Release" || method == "GetServerInfo";
}

// gRPC parses each request into an object that only the handler uses.
template <typename Request>
Request& Mutable(const Request* request) {
  return *const_cast<Request*>(request);
}

// gRPC gives each running call a thread, and starts more as needed, so waiting starves no call.
class GrpcService final : public Frontend, public v1::GradwireService::Service {
 public:
  GrpcService(Tenants& tenants, const TokenFile* tokens, Metrics& metrics)
      : tenants_(tenants), tokens_(tokens), metrics_(metrics) {
    const google::protobuf::ServiceDescriptor& descriptor =
        *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
            v1::GradwireService::service_full_name());
    for (int i = 0; i < descriptor.method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *descriptor.method(i);
      const std::string name(method.name());
      methods_[method.input_type()] = {name, metrics.AddMethod(name), IsAlwaysAdmitted(name)};
    }
  }

  grpc::Service& grpc_service() override { return *this; }

  void NoteRefusedCall(absl::string_view path, const absl::Status& status) override {
    for (const auto& [type, method] : methods_) {
      if (path.substr(path.rfind('/') + 1) != method.name) continue;
      method.recorder->Record(status.code(), 0);
      LogCall(method.name, "", "", status, 0);
    }
  }

  void RefuseNewCalls() override { stopping_ = true; }
  bool refusing() const override { return stopping_; }

  bool idle() const override {
    return working_calls_ == 0 &&
           (transfers_ == 0 || Clock::now() - last_chunk_time_.load() > kTransferPatience);
  }

#define GW_SERVE(Method)                                                                     \
  grpc::Status Method(grpc::ServerContext* call, const v1::Method##Request* request,         \
                      v1::Method##Response* reply) override {                                \
    return ServeUnary(*call, *request, *reply, [&](Backend& backend, const Caller& caller) { \
      return RunCall(Mutable(request), *reply, backend, caller);                             \
    });                                                                                      \
  }
  GW_FOR_EACH_METHOD(GW_SERVE)
#undef GW_SERVE

  grpc::Status RunBatch(grpc::ServerContext* call, const v1::RunBatchRequest* request,
                        v1::RunBatchResponse* reply) override {
    return ServeUnary(*call, *request, *reply, [&](Backend& backend, const Caller& caller) {
      return server::RunBatch(Mutable(request), *reply, backend, caller);
    });
  }

  grpc::Status RunStream(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::RunStreamResponse, v1::RunStreamRequest>* stream) override {
    // Each step is also counted and logged under its own method.
    const MethodInfo* running = nullptr;
    Stopwatch stopwatch;
    const auto receive = [&](v1::RunStreamRequest& request) {
      if (!AwaitClient([&] { return Read(*stream, request); })) return false;
      const auto* field = v1::Step::descriptor()->FindFieldByNumber(request.step().call_case());
      if (field != nullptr) running = &methods_.at(field->message_type());
      stopwatch.Lap();
      return true;
    };
    return Serve(*call, v1::RunStreamRequest::descriptor(),
                 [&](Backend& backend, const GrpcCaller& caller) {
                   const auto record = [&](const absl::Status& status) {
                     if (running == nullptr) return;
                     Record(*std::exchange(running, nullptr), backend.tenant, caller, status,
                            stopwatch.Lap());
                   };
                   const auto send = [&](const v1::RunStreamResponse& response) {
                     record(absl::OkStatus());
                     return AwaitClient([&] { return Write(*stream, response); });
                   };
                   absl::Status status = server::RunStream(receive, send, backend, caller);
                   record(status);
                   return status;
                 });
  }

  grpc::Status Upload(grpc::ServerContext* call, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* reply) override {
    const auto receive = [&](v1::UploadRequest& request) {
      return AwaitChunk([&] { return Read(*stream, request); });
    };
    return ServeTransfer(*call, v1::UploadRequest::descriptor(),
                         [&](Backend& backend, const Caller& caller) {
                           return server::Upload(receive, *reply, backend, caller);
                         });
  }

  grpc::Status ImportOnnx(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::ImportOnnxResponse, v1::ImportOnnxRequest>* stream) override {
    const auto receive = [&](v1::ImportOnnxRequest& request) {
      return AwaitChunk([&] { return Read(*stream, request); });
    };
    const auto send = [&](const v1::ImportOnnxResponse& response) {
      return AwaitChunk([&] { return Write(*stream, response); });
    };
    return ServeTransfer(*call, v1::ImportOnnxRequest::descriptor(),
                         [&](Backend& backend, const Caller& caller) {
                           return server::ImportOnnx(receive, send, backend, caller);
                         });
  }

  grpc::Status Download(grpc::ServerContext* call, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    const auto send = [&](const v1::DownloadResponse& response) {
      return AwaitChunk([&] { return Write(*stream, response); });
    };
    return ServeTransfer(*call, v1::DownloadRequest::descriptor(),
                         [&](Backend& backend, const Caller& caller) {
                           return server::Download(*request, send, backend, caller);
                         });
  }

 private:
  using Handler = absl::FunctionRef<absl::Status(Backend&, const GrpcCaller&)>;
  using Message = google::protobuf::Message;

  struct MethodInfo {
    std::string name;
    std::unique_ptr<CallRecorder> recorder;
    bool is_always_admitted = false;
  };

  static void Record(const MethodInfo& method, absl::string_view tenant, const GrpcCaller& caller,
                     const absl::Status& status, double seconds) {
    method.recorder->Record(status.code(), seconds);
    // A stream of steps lasts as long as its client's loop.
    if (!status.ok() || (seconds >= kSlowCallSeconds && method.name != "RunStream"))
      LogCall(method.name, tenant, caller.request_id(), status, seconds);
  }

  grpc::Status Serve(const grpc::ServerContext& call,
                     const google::protobuf::Descriptor* request_type, Handler handler) {
    Stopwatch stopwatch;
    const MethodInfo& method = methods_.at(request_type);
    GrpcCaller caller(call, tokens_, stopping_, metrics_);
    const absl::StatusOr<std::string> tenant = caller.Identify();
    ++working_calls_;
    const absl::Status status =
        tenant.ok()
            ? CatchExceptions([&] { return Admit(method, tenants_.Get(*tenant), caller, handler); })
            : tenant.status();
    --working_calls_;
    Record(method, tenant.value_or(""), caller, status, stopwatch.Lap());
    if (status.ok()) return grpc::Status::OK;
    const ErrorDetails details = DetailsOf(status);
    return {static_cast<grpc::StatusCode>(status.code()), details.message, details.trailer};
  }

  absl::Status Admit(const MethodInfo& method, Backend& backend, const GrpcCaller& caller,
                     Handler handler) {
    if (stopping_) return GrpcCaller::Stopping();
    const absl::Cleanup done = [&] { --backend.running_calls; };
    if (++backend.running_calls > backend.max_calls && !method.is_always_admitted) {
      return Failure(Reason::kLimitExceeded, "the tenant has its limit of ", backend.max_calls,
                     " calls and streams running or waiting");
    }
    const JobScope job = backend.ChargeMemory();
    return handler(backend, caller);
  }

  grpc::Status ServeUnary(const grpc::ServerContext& call, const Message& request,
                          const Message& reply, Handler handler) {
    const size_t received_bytes = request.ByteSizeLong();
    grpc::Status status = Serve(call, request.GetDescriptor(), handler);
    metrics_.RecordBytes(received_bytes, status.ok() ? reply.ByteSizeLong() : 0);
    return status;
  }

  template <typename Stream, typename Request>
  bool Read(Stream& stream, Request& request) {
    const bool has_more = stream.Read(&request);
    if (has_more) metrics_.RecordBytes(request.ByteSizeLong(), 0);
    return has_more;
  }

  template <typename Stream, typename Response>
  bool Write(Stream& stream, const Response& response) {
    metrics_.RecordBytes(0, response.ByteSizeLong());
    return stream.Write(response);
  }

  grpc::Status ServeTransfer(const grpc::ServerContext& call,
                             const google::protobuf::Descriptor* request_type, Handler handler) {
    ++transfers_;
    const absl::Cleanup done = [&] { --transfers_; };
    return Serve(call, request_type, handler);
  }

  // A client may stay silent for ever, so a call that waits for it doesn't count as working.
  bool AwaitClient(absl::FunctionRef<bool()> exchange) {
    --working_calls_;
    const absl::Cleanup resume = [&] { ++working_calls_; };
    return exchange();
  }

  bool AwaitChunk(absl::FunctionRef<bool()> exchange) {
    last_chunk_time_ = Clock::now();
    return AwaitClient(exchange);
  }

  Tenants& tenants_;
  const TokenFile* const tokens_;
  Metrics& metrics_;
  absl::flat_hash_map<const google::protobuf::Descriptor*, MethodInfo> methods_;  // By request.
  std::atomic<bool> stopping_ = false;
  std::atomic<int> working_calls_ = 0;
  std::atomic<int> transfers_ = 0;  // Open uploads and downloads.
  std::atomic<Clock::time_point> last_chunk_time_;
};

}  // namespace

std::unique_ptr<Frontend> Frontend::Create(Tenants& tenants, const TokenFile* tokens,
                                           Metrics& metrics) {
  return std::make_unique<GrpcService>(tenants, tokens, metrics);
}

}  // namespace gradwire::server
