#include "server/health.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "health.grpc.pb.h"

namespace gradwire::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

class HealthService final : public grpc::health::v1::Health::Service {
 public:
  explicit HealthService(const Gate& gate) : gate_(gate) {}

  grpc::Status Check(grpc::ServerContext* /*context*/, const HealthCheckRequest* request,
                     HealthCheckResponse* reply) override {
    reply->set_status(StatusOf(*request));
    if (reply->status() != HealthCheckResponse::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::StatusCode::NOT_FOUND, "unknown service"};
  }

  grpc::Status Watch(grpc::ServerContext* context, const HealthCheckRequest* request,
                     grpc::ServerWriter<HealthCheckResponse>* writer) override {
    // Anyone may watch, and each watch holds a thread.
    constexpr int kMaxWatches = 256;
    const absl::Cleanup done = [&] { --watches_; };
    if (++watches_ > kMaxWatches) return {grpc::StatusCode::RESOURCE_EXHAUSTED, "too many watches"};
    HealthCheckResponse sent;
    while (!context->IsCancelled()) {
      if (const auto status = StatusOf(*request); status != sent.status()) {
        sent.set_status(status);
        writer->Write(sent);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    return grpc::Status::CANCELLED;
  }

 private:
  HealthCheckResponse::ServingStatus StatusOf(const HealthCheckRequest& request) const {
    if (!request.service().empty() && request.service() != "gradwire.v1.GradwireService") {
      return HealthCheckResponse::SERVICE_UNKNOWN;
    }
    return gate_.refusing() ? HealthCheckResponse::NOT_SERVING : HealthCheckResponse::SERVING;
  }

  const Gate& gate_;
  std::atomic<int> watches_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHealthService(const Gate& gate) {
  return std::make_unique<HealthService>(gate);
}

}  // namespace gradwire::server
