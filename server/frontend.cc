#include "server/frontend.h"

#include <atomic>
#include <chrono>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/stopwatch.h"
#include "core/engine/errors.h"
#include "gradwire/v1/service.grpc.pb.h"
#include "server/calls.h"
#include "server/error_details.h"
#include "server/log.h"
#include "server/methods.h"
#include "server/steps.h"
#include "server/transfers.h"

namespace gradwire::server {
namespace {

// A server that is stopping waits for uploads and downloads only while chunks keep moving.
constexpr std::chrono::seconds kTransferPatience(5);

class GrpcCaller final : public Caller {
 public:
  GrpcCaller(const grpc::ServerContext& call, const std::atomic<bool>& stopping)
      : call_(call), stopping_(stopping) {}

  absl::Status CheckPresent() const override {
    return call_.IsCancelled() ? ClientHasGone() : absl::OkStatus();
  }

  absl::Status CheckWanted() const override { return stopping_ ? Stopping() : CheckPresent(); }

  static absl::Status Stopping() {
    return Failure(Reason::kServerStopping, "the server is stopping");
  }

 private:
  const grpc::ServerContext& call_;
  const std::atomic<bool>& stopping_;
};

// gRPC parses each request into an object that only the handler uses.
template <typename Request>
Request& Mutable(const Request* request) {
  return *const_cast<Request*>(request);
}

// gRPC gives each running call a thread, and starts more as needed, so waiting starves no call.
class GrpcService final : public Frontend, public v1::GradwireService::Service {
 public:
  GrpcService(Backend& backend, Metrics& metrics) : backend_(backend) {
    const google::protobuf::ServiceDescriptor& descriptor =
        *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
            v1::GradwireService::service_full_name());
    for (int i = 0; i < descriptor.method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *descriptor.method(i);
      recorders_[method.input_type()] = metrics.AddMethod(std::string(method.name()));
    }
  }

  grpc::Service& grpc_service() override { return *this; }
  void RefuseNewCalls() override { stopping_ = true; }
  bool refusing() const override { return stopping_; }

  bool idle() const override {
    return working_calls_ == 0 &&
           (transfers_ == 0 || Clock::now() - last_chunk_time_.load() > kTransferPatience);
  }

#define GW_SERVE(Method)                                                               \
  grpc::Status Method(grpc::ServerContext* call, const v1::Method##Request* request,   \
                      v1::Method##Response* reply) override {                          \
    return Serve(*call, v1::Method##Request::descriptor(), [&](const Caller& caller) { \
      return RunCall(Mutable(request), *reply, backend_, caller);                      \
    });                                                                                \
  }
  GW_FOR_EACH_METHOD(GW_SERVE)
#undef GW_SERVE

  grpc::Status RunBatch(grpc::ServerContext* call, const v1::RunBatchRequest* request,
                        v1::RunBatchResponse* reply) override {
    return Serve(*call, v1::RunBatchRequest::descriptor(), [&](const Caller& caller) {
      return server::RunBatch(Mutable(request), *reply, backend_, caller);
    });
  }

  grpc::Status RunStream(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::RunStreamResponse, v1::RunStreamRequest>* stream) override {
    const auto receive = [&](v1::RunStreamRequest& request) {
      return AwaitClient([&] { return stream->Read(&request); });
    };
    const auto send = [&](const v1::RunStreamResponse& response) {
      return AwaitClient([&] { return stream->Write(response); });
    };
    return Serve(*call, v1::RunStreamRequest::descriptor(), [&](const Caller& caller) {
      return server::RunStream(receive, send, backend_, caller);
    });
  }

  grpc::Status Upload(grpc::ServerContext* call, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* reply) override {
    const auto receive = [&](v1::UploadRequest& request) {
      return AwaitChunk([&] { return stream->Read(&request); });
    };
    return ServeTransfer(*call, v1::UploadRequest::descriptor(), [&](const Caller& caller) {
      return server::Upload(receive, *reply, backend_, caller);
    });
  }

  grpc::Status ImportOnnx(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::ImportOnnxResponse, v1::ImportOnnxRequest>* stream) override {
    const auto receive = [&](v1::ImportOnnxRequest& request) {
      return AwaitChunk([&] { return stream->Read(&request); });
    };
    const auto send = [&](const v1::ImportOnnxResponse& response) {
      return AwaitChunk([&] { return stream->Write(response); });
    };
    return ServeTransfer(*call, v1::ImportOnnxRequest::descriptor(), [&](const Caller& caller) {
      return server::ImportOnnx(receive, send, backend_, caller);
    });
  }

  grpc::Status Download(grpc::ServerContext* call, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    const auto send = [&](const v1::DownloadResponse& response) {
      return AwaitChunk([&] { return stream->Write(response); });
    };
    return ServeTransfer(*call, v1::DownloadRequest::descriptor(), [&](const Caller& caller) {
      return server::Download(*request, send, backend_, caller);
    });
  }

 private:
  using Handler = absl::FunctionRef<absl::Status(const Caller&)>;

  grpc::Status Serve(const grpc::ServerContext& call,
                     const google::protobuf::Descriptor* request_type, Handler handler) {
    Stopwatch stopwatch;
    ++working_calls_;
    const absl::Status status =
        stopping_ ? GrpcCaller::Stopping()
                  : CatchExceptions([&] { return handler(GrpcCaller(call, stopping_)); });
    --working_calls_;
    recorders_.at(request_type)->Record(status.code(), stopwatch.Lap());
    if (status.ok()) return grpc::Status::OK;

    const ErrorDetails details = DetailsOf(status);
    if (ReasonOf(status) == Reason::kServerFault) {
      LogError(absl::StrCat(std::string(request_type->name()), " failed: ", details.message));
    }
    return {static_cast<grpc::StatusCode>(status.code()), details.message, details.trailer};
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

  Backend& backend_;
  absl::flat_hash_map<const google::protobuf::Descriptor*, std::unique_ptr<CallRecorder>>
      recorders_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> working_calls_ = 0;
  std::atomic<int> transfers_ = 0;  // Open uploads and downloads.
  std::atomic<Clock::time_point> last_chunk_time_;
};

}  // namespace

std::unique_ptr<Frontend> Frontend::Create(Backend& backend, Metrics& metrics) {
  return std::make_unique<GrpcService>(backend, metrics);
}

}  // namespace gradwire::server
