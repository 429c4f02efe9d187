#include "server/gate.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "gradwire/v1/service.grpc.pb.h"
#include "server/calls.h"
#include "server/error_details.h"
#include "server/log.h"

namespace gradwire::server {
namespace {

// A server that is stopping waits for uploads and downloads only while chunks keep moving.
constexpr std::chrono::seconds kTransferPatience(5);

constexpr double kQuickCallSeconds = 200e-6;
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

}  // namespace

Gate::Gate(Tenants& tenants, const TokenFile* tokens, Metrics& metrics)
    : tenants_(tenants), tokens_(tokens), metrics_(metrics) {
  const google::protobuf::ServiceDescriptor& service =
      *google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
          v1::GradwireService::service_full_name());
  for (int i = 0; i < service.method_count(); ++i) {
    ServedMethod& method = methods_[service.method(i)->input_type()];
    method.name = service.method(i)->name();
    method.index = i;
    method.recorder = metrics.AddMethod(method.name);
    method.is_always_admitted = IsAlwaysAdmitted(method.name);
  }
}

void Gate::NoteRefusedCall(absl::string_view path, const absl::Status& status) const {
  for (const auto& [type, method] : methods_) {
    if (path.substr(path.rfind('/') + 1) != method.name) continue;
    method.recorder->Record(status.code(), 0);
    LogCall(method.name, "", "", status, 0);
  }
}

bool Gate::idle() const {
  return working_calls_ == 0 &&
         (transfers_ == 0 || Clock::now() - last_chunk_time_.load() > kTransferPatience);
}

Visit::Visit(Gate& gate, const ServedMethod& method, const grpc::ServerContext& call,
             std::function<bool()> is_cancelled)
    : gate_(gate),
      method_(method),
      caller_(call, std::move(is_cancelled), gate.tokens_, gate.stopping_, gate.metrics_) {}

absl::Status Visit::Admit() {
  GW_ASSIGN_OR_RETURN(tenant_, caller_.Identify());
  if (gate_.stopping_) return GrpcCaller::Stopping();
  backend_ = &gate_.tenants_.Get(tenant_);
  if (++backend_->running_calls <= backend_->max_calls || method_.is_always_admitted)
    return absl::OkStatus();
  return Failure(Reason::kLimitExceeded, "the tenant has its limit of ", backend_->max_calls,
                 " calls and streams running or waiting");
}

absl::Status Visit::Run(Handler handler) {
  ++gate_.working_calls_;
  const absl::Cleanup done = [&] { --gate_.working_calls_; };
  return CatchExceptions([&] {
    if (backend_ == nullptr) GW_RETURN_IF_ERROR(Admit());
    const JobScope job = backend_->ChargeMemory();
    return handler(*backend_, caller_);
  });
}

bool Visit::AwaitChunk(absl::FunctionRef<bool()> exchange) {
  gate_.last_chunk_time_ = Clock::now();
  if (!std::exchange(is_transfer_, true)) ++gate_.transfers_;
  --gate_.working_calls_;
  const absl::Cleanup resume = [&] { ++gate_.working_calls_; };
  return exchange();
}

void Visit::Record(const ServedMethod& method, const absl::Status& status, double seconds) const {
  method.recorder->Record(status.code(), seconds);
  if (seconds >= kQuickCallSeconds) {
    method.quick_streak = 0;
  } else if (status.ok() && !method.seems_quick()) {
    ++method.quick_streak;
  }
  // A stream of steps lasts as long as its client's loop.
  if (!status.ok() || (seconds >= kSlowCallSeconds && method.name != "RunStream"))
    LogCall(method.name, tenant_, caller_.request_id(), status, seconds);
}

grpc::Status Visit::End(const absl::Status& status) {
  if (backend_ != nullptr) --std::exchange(backend_, nullptr)->running_calls;
  if (is_transfer_) --gate_.transfers_;
  Record(method_, status, stopwatch_.Lap());
  // The client must hear the same whether this or gRPC's timer is first.
  if (caller_.is_late()) return {grpc::StatusCode::DEADLINE_EXCEEDED, "Deadline Exceeded"};
  if (status.ok()) return grpc::Status::OK;
  const ErrorDetails details = DetailsOf(status);
  return {static_cast<grpc::StatusCode>(status.code()), details.message, details.trailer};
}

}  // namespace gradwire::server
