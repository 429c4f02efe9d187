#include "server/frontend.h"

#include <vector>

#include "gradwire/v1/service.grpc.pb.h"
#include "server/methods.h"
#include "server/queued_calls.h"
#include "server/transfers.h"

namespace gradwire::server {
namespace {

// The call of an upload or a download, whose thread waits for each message.
class TransferCall {
 public:
  TransferCall(Gate& gate, const grpc::ServerContext& call,
               const google::protobuf::Descriptor* request_type)
      : metrics_(gate.metrics()),
        visit_(gate, gate.MethodOf(request_type), call, [&call] { return call.IsCancelled(); }) {}

  grpc::Status Serve(Visit::Handler handler) { return visit_.End(visit_.Run(handler)); }

  template <typename Stream>
  auto ReceiverFrom(Stream& stream) {
    return [this, &stream](auto& request) {
      const bool has_more = visit_.AwaitChunk([&] { return stream.Read(&request); });
      if (has_more) metrics_.RecordBytes(request.ByteSizeLong(), 0);
      return has_more;
    };
  }

  template <typename Stream>
  auto SenderTo(Stream& stream) {
    return [this, &stream](const auto& response) {
      metrics_.RecordBytes(0, response.ByteSizeLong());
      return visit_.AwaitChunk([&] { return stream.Write(response); });
    };
  }

 private:
  Metrics& metrics_;
  Visit visit_;
};

class GrpcService final : public Frontend, public v1::GradwireService::Service {
 public:
  explicit GrpcService(Gate& gate) : gate_(gate) {
#define GW_ROW(Method) \
  {&v1::Method##Request::default_instance(), &v1::Method##Response::default_instance()},
    unary_ = {GW_FOR_EACH_METHOD(GW_ROW) GW_ROW(RunBatch)};
#undef GW_ROW
    for (const MessageTypes& types : unary_) MarkMethodRaw(IndexOf(*types.request));
    MarkMethodRaw(IndexOf(v1::RunStreamRequest::default_instance()));
  }

  grpc::Service& grpc_service() override { return *this; }

  void Start(grpc::ServerCompletionQueue* queue, EventLoop& loop) override {
    for (const MessageTypes& types : unary_) {
      ServeUnaryCalls(loop, gate_, types,
                      [this, queue, index = IndexOf(*types.request)](auto* call, auto* request,
                                                                     auto* writer, void* tag) {
                        RequestAsyncUnary(index, call, request, writer, queue, queue, tag);
                      });
    }
    const int index = IndexOf(v1::RunStreamRequest::default_instance());
    ServeStepStreams(loop, gate_, [this, queue, index](auto* call, auto* stream, void* tag) {
      RequestAsyncBidiStreaming(index, call, stream, queue, queue, tag);
    });
  }

  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* reply) override {
    TransferCall call(gate_, *context, v1::UploadRequest::descriptor());
    return call.Serve([&](Backend& backend, const Caller& caller) {
      return server::Upload(call.ReceiverFrom(*stream), *reply, backend, caller);
    });
  }

  grpc::Status ImportOnnx(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::ImportOnnxResponse, v1::ImportOnnxRequest>* stream) override {
    TransferCall call(gate_, *context, v1::ImportOnnxRequest::descriptor());
    return call.Serve([&](Backend& backend, const Caller& caller) {
      return server::ImportOnnx(call.ReceiverFrom(*stream), call.SenderTo(*stream), backend,
                                caller);
    });
  }

  grpc::Status Download(grpc::ServerContext* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    TransferCall call(gate_, *context, v1::DownloadRequest::descriptor());
    return call.Serve([&](Backend& backend, const Caller& caller) {
      return server::Download(*request, call.SenderTo(*stream), backend, caller);
    });
  }

 private:
  int IndexOf(const google::protobuf::Message& request) const {
    return gate_.MethodOf(request.GetDescriptor()).index;
  }

  Gate& gate_;
  std::vector<MessageTypes> unary_;
};

}  // namespace

std::unique_ptr<Frontend> Frontend::Create(Gate& gate) {
  return std::make_unique<GrpcService>(gate);
}

}  // namespace gradwire::server
