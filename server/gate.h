// What all calls go through: it finds a call's tenant, admits it, turns statuses and exceptions
// into gRPC's errors, and logs and records it.
#pragma once

#include <grpcpp/support/status.h>

#include <atomic>
#include <memory>
#include <string>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/base/stopwatch.h"
#include "server/clock.h"
#include "server/grpc_caller.h"
#include "server/metrics.h"
#include "server/tenants.h"
#include "server/tokens.h"

namespace gradwire::server {

struct ServedMethod {
  static constexpr int kQuickStreak = 3;

  bool seems_quick() const { return quick_streak >= kQuickStreak; }

  std::string name;
  int index = 0;  // In the service.
  std::unique_ptr<CallRecorder> recorder;
  bool is_always_admitted = false;
  mutable std::atomic<int> quick_streak = 0;  // Of its latest calls, up to kQuickStreak.
};

// Thread-safe.
class Gate {
 public:
  // All must outlive it. Without `tokens`, every call is of one tenant.
  Gate(Tenants& tenants, const TokenFile* tokens, Metrics& metrics);

  const ServedMethod& MethodOf(const google::protobuf::Descriptor* request_type) const {
    return methods_.at(request_type);
  }
  Metrics& metrics() const { return metrics_; }

  // Logs and records a call that was refused before it got here.
  void NoteRefusedCall(absl::string_view path, const absl::Status& status) const;

  // From now on, new calls are UNAVAILABLE.
  void RefuseNewCalls() { stopping_ = true; }
  bool refusing() const { return stopping_; }
  // Whether no call is at work. A stream whose client is silent doesn't count.
  bool idle() const;

 private:
  friend class Visit;

  Tenants& tenants_;
  const TokenFile* const tokens_;
  Metrics& metrics_;
  absl::node_hash_map<const google::protobuf::Descriptor*, ServedMethod> methods_;  // By request.
  std::atomic<bool> stopping_ = false;
  std::atomic<int> working_calls_ = 0;
  std::atomic<int> transfers_ = 0;  // Open uploads and downloads.
  std::atomic<Clock::time_point> last_chunk_time_;
};

// One call's way through the gate. It is used by one thread at a time.
class Visit {
 public:
  using Handler = absl::FunctionRef<absl::Status(Backend&, const Caller&)>;

  Visit(Gate& gate, const ServedMethod& method, const grpc::ServerContext& call,
        std::function<bool()> is_cancelled);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  // Admits the call, unless it has been admitted already, and then runs `handler`.
  absl::Status Run(Handler handler);
  // For a handler. A client may stay silent for ever, so a call that waits for it is not at work.
  bool AwaitChunk(absl::FunctionRef<bool()> exchange);
  // A step is also counted and logged under its own method.
  void Record(const ServedMethod& method, const absl::Status& status, double seconds) const;
  // Call it once, before the client hears of the end.
  grpc::Status End(const absl::Status& status);

 private:
  absl::Status Admit();

  Gate& gate_;
  const ServedMethod& method_;
  GrpcCaller caller_;
  Stopwatch stopwatch_;
  std::string tenant_;
  Backend* backend_ = nullptr;  // Set while this counts among its calls.
  bool is_transfer_ = false;
};

}  // namespace gradwire::server
