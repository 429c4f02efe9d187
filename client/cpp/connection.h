#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "client/cpp/channel.h"
#include "client/cpp/open_line.h"
#include "client/cpp/status.h"

namespace gradwire::v1 {
class Lifetime;
class ReplyFormat;
class RequestId;
class ServerClock;
}  // namespace gradwire::v1

namespace gradwire::client {

struct Progress;

// The server remembers the reply to each request id, so a call that only reads goes without one.
enum class Effect { kReads, kChanges };

// What the connection adds to a request. It stays the same when the request is sent again.
struct Envelope {
  struct Ticket {
    std::string id;
    absl::Time issue_time;
  };

  std::optional<Ticket> ticket;
  std::vector<std::string> release;
};

// A lease on one server, the handles that wait to be released, and retries. Thread-safe.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Channel channel, absl::Duration call_timeout, absl::Duration retry_timeout,
             std::function<void(const Progress&)> on_progress = {});
  // Revokes the lease.
  ~Connection();

  // Takes a lease and keeps it alive from then on. Call it once, before sharing the connection.
  absl::Status StartLease(absl::Duration ttl, absl::Duration timeout);

  // Count the references to a handle. After the last one, a later call releases it.
  void Retain(const std::string& handle);
  void Drop(const std::string& handle);
  absl::Status ReleaseNow(const std::string& handle);

  // Sends a request until it is answered. `Response` is its method's.
  template <typename Response, typename Request>
  absl::StatusOr<Response> Call(Request request, Effect effect = Effect::kChanges) {
    Response response;
    RETURN_IF_ERROR(Send(request, effect, [&](absl::Time deadline) {
      return line_.Call(request, response, deadline);
    }));
    return response;
  }

  // Completes `request`, and repeats `attempt`, which sends it, until it is answered.
  using Attempt = absl::FunctionRef<absl::Status(absl::Time deadline)>;
  template <typename Request>
  absl::Status Send(Request& request, Effect effect, Attempt attempt) {
    Envelope envelope;
    if constexpr (requires { request.request_id(); }) envelope.ticket = IssueTicket(effect);
    if constexpr (requires { request.release(); }) envelope.release = TakeDropped();
    Complete(envelope, request);
    absl::Status status = Retry(call_timeout_, attempt);
    if (!status.ok()) ReturnDropped(envelope.release);
    return status;
  }

  // The parts of Send, for calls that travel together.
  std::optional<Envelope::Ticket> IssueTicket(Effect effect);
  std::vector<std::string> TakeDropped();
  void ReturnDropped(const std::vector<std::string>& handles);
  absl::Status Retry(absl::Duration timeout, Attempt attempt) const;

  template <typename Request>
  void Complete(const Envelope& envelope, Request& request) {
    if constexpr (requires { request.request_id(); }) {
      if (envelope.ticket) Stamp(*envelope.ticket, *request.mutable_request_id());
    }
    if constexpr (requires { request.release(); }) {
      for (const std::string& handle : envelope.release) request.add_release(handle);
    }
    if constexpr (requires { request.lifetime(); }) CompleteLifetime(*request.mutable_lifetime());
    if constexpr (requires { request.format(); }) CompleteFormat(*request.mutable_format());
  }

  void CompleteLifetime(v1::Lifetime& lifetime) const;

  void Report(const Progress& progress) const {
    if (on_progress_) on_progress_(progress);
  }

  // For streams. It first ends the open line, which would take their place among the tenant's
  // calls.
  const Channel& channel() {
    line_.CloseIfIdleFor(absl::ZeroDuration());
    return channel_;
  }
  absl::Duration call_timeout() const { return call_timeout_; }

 private:
  static void CompleteFormat(v1::ReplyFormat& format);
  void Stamp(const Envelope::Ticket& ticket, v1::RequestId& request_id);
  // A repeat must carry the first one's time, or a server that has forgotten it would run it again.
  absl::Time FirstIssueTime(const std::string& chosen_id, absl::Time now);
  void SetClock(const v1::ServerClock& clock);
  // False once the connection is closing. Meanwhile it closes an idle line.
  bool Pause(absl::Duration duration);
  void KeepLeaseAlive(absl::Duration interval);

  const Channel channel_;
  OpenLine line_{channel_};
  const absl::Duration call_timeout_;
  const absl::Duration retry_timeout_;
  const std::function<void(const Progress&)> on_progress_;
  // Random, so that no other client has the same request ids.
  const std::string id_prefix_;
  // The lease ends with the server's run, so neither of these changes after StartLease.
  std::string lease_;
  std::string epoch_;

  absl::Mutex mutex_;
  int64_t ticket_count_ ABSL_GUARDED_BY(mutex_) = 0;
  // The server's time in its last reply, and when that arrived.
  absl::Time server_time_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point server_time_arrival_ ABSL_GUARDED_BY(mutex_);
  // The latest request ids that the caller chose, oldest first.
  std::deque<std::string> chosen_ids_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<std::string, absl::Time> first_issue_times_ ABSL_GUARDED_BY(mutex_);
  // A repeated request id gives the same handle to a second owner.
  std::unordered_map<std::string, int> reference_counts_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> dropped_ ABSL_GUARDED_BY(mutex_);

  absl::Notification closing_;
  std::thread keep_alive_;
};

}  // namespace gradwire::client
