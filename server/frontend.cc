#include "server/frontend.h"

#include <atomic>
#include <exception>
#include <new>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/engine/errors.h"
#include "gradwire/v1/service.grpc.pb.h"
#include "server/call_context.h"
#include "server/error_details.h"
#include "server/handlers.h"
#include "server/log.h"
#include "server/messages.h"
#include "server/methods.h"

namespace gradwire::server {
namespace {

// Runs a handler, and acts on the fields that have one meaning in every call.
template <typename Request, typename Reply>
absl::Status Dispatch(const Request& request, Reply& reply, CallContext& context) {
  if constexpr (requires { request.lifetime(); }) {
    if (request.lifetime().has_lease()) {
      GW_RETURN_IF_ERROR(context.UseLease(request.lifetime().lease()));
    }
  }
  if constexpr (requires { request.release(); }) {
    GW_RETURN_IF_ERROR(ReleaseObjects(request.release(), context));
  }
  GW_RETURN_IF_ERROR(Handle(request, reply, context));
  if constexpr (requires { reply.stats(); }) {
    Encode(context.stats(), context.backend().device_name, *reply.mutable_stats());
  }
  return absl::OkStatus();
}

class GrpcCaller final : public Caller {
 public:
  GrpcCaller(const grpc::ServerContext& call, const std::atomic<bool>& stopping)
      : call_(call), stopping_(stopping) {}

  absl::Status CheckPresent() const override {
    if (!call_.IsCancelled()) return absl::OkStatus();
    return Failure(Reason::kCancelled, "the client has gone, or its deadline has passed");
  }

  absl::Status CheckWanted() const override {
    return stopping_ ? Failure(Reason::kServerStopping, "the server is stopping") : CheckPresent();
  }

 private:
  const grpc::ServerContext& call_;
  const std::atomic<bool>& stopping_;
};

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
  bool idle() const override { return running_calls_ == 0; }

#define GW_SERVE(Method)                                                                     \
  grpc::Status Method(grpc::ServerContext* call, const v1::Method##Request* request,         \
                      v1::Method##Response* reply) override {                                \
    return Serve(*call, v1::Method##Request::descriptor(),                                   \
                 [&](CallContext& context) { return Dispatch(*request, *reply, context); }); \
  }
  GW_FOR_EACH_METHOD(GW_SERVE)
#undef GW_SERVE

 private:
  using Handler = absl::FunctionRef<absl::Status(CallContext&)>;

  grpc::Status Serve(const grpc::ServerContext& call,
                     const google::protobuf::Descriptor* request_type, Handler handler) {
    Stopwatch stopwatch;
    ++running_calls_;
    const absl::Status status = RunAndCommit(GrpcCaller(call, stopping_), handler);
    --running_calls_;
    recorders_.at(request_type)->Record(status.code(), stopwatch.Lap());
    if (status.ok()) return grpc::Status::OK;

    const ErrorDetails details = DetailsOf(status);
    if (ReasonOf(status) == Reason::kServerFault) {
      LogError(absl::StrCat(std::string(request_type->name()), " failed: ", details.message));
    }
    return {static_cast<grpc::StatusCode>(status.code()), details.message, details.trailer};
  }

  absl::Status RunAndCommit(const Caller& caller, Handler handler) {
    if (stopping_) return Failure(Reason::kServerStopping, "the server is stopping");
    try {
      CallContext context(backend_, caller);
      GW_RETURN_IF_ERROR(handler(context));
      context.Commit();
      return absl::OkStatus();
    } catch (const std::bad_alloc&) {
      return Failure(Reason::kOutOfMemory, "the server's host is out of memory");
    } catch (const std::exception& error) {
      return Failure(Reason::kServerFault, "unexpected exception: ", error.what());
    }
  }

  Backend& backend_;
  absl::flat_hash_map<const google::protobuf::Descriptor*, std::unique_ptr<CallRecorder>>
      recorders_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> running_calls_ = 0;
};

}  // namespace

std::unique_ptr<Frontend> Frontend::Create(Backend& backend, Metrics& metrics) {
  return std::make_unique<GrpcService>(backend, metrics);
}

}  // namespace gradwire::server
