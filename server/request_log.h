#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "gradwire/v1/retry.pb.h"
#include "server/caller.h"
#include "server/clock.h"
#include "server/fingerprint.h"

namespace gradwire::server {

struct RequestLogOptions {
  Clock::duration retention = std::chrono::minutes(10);
  // Large replies have a budget of their own, so that a few cannot push out all the ids.
  int64_t max_id_bytes = int64_t{128} << 20;  // The ids, with the small replies.
  int64_t max_large_reply_bytes = int64_t{128} << 20;
  std::function<Clock::time_point()> now = Clock::now;
};

struct RequestLogUsage {
  int64_t ids = 0;
  int64_t size_bytes = 0;
  int64_t replays = 0;
  int64_t reused_ids = 0;
  int64_t unknown_outcomes = 0;
};

// The calls with request ids that are running or have succeeded, and their replies. Thread-safe.
class RequestLog {
 public:
  enum class Outcome : uint8_t { kRan, kRepeated };

  struct Request {
    const v1::RequestId& id;
    Fingerprint work;
    int part = 0;  // For a call that goes on where an earlier copy was cut short.
  };

  explicit RequestLog(RequestLogOptions options);

  // Calls `run`, which fills `reply`, unless a copy of the request has succeeded: then `reply` gets
  // that copy's. Waits for a copy that is running. If `run` fails or throws, the id stays free.
  absl::StatusOr<Outcome> RunOnce(const Request& request, const Caller& caller,
                                  google::protobuf::MessageLite& reply,
                                  absl::FunctionRef<absl::Status()> run);

  // For a call whose work is still arriving: whether its id is new. If so, it doesn't grow too old
  // for RunOnce until StopExpecting, however long the work takes to arrive.
  absl::StatusOr<bool> ExpectIfNew(const v1::RequestId& id, const Caller& caller);
  void StopExpecting(const v1::RequestId& id);

  // Forgets what is older than the retention.
  void Sweep();

  void ReadClock(v1::ServerClock& clock) const;
  RequestLogUsage usage() const;

 private:
  using Reply = std::shared_ptr<const std::string>;

  struct Entry {
    Fingerprint work;
    absl::Time issued_by;                // No copy of the request has a later issue time.
    std::optional<absl::Time> finished;  // Nothing while it runs.
    Reply reply;                         // Null while it runs, and once dropped for room.
  };
  using Entries = absl::node_hash_map<std::string, Entry>;
  using Record = Entries::value_type;

  absl::Time Now() const;

  // The first copy's reply, or null if the id is now this caller's to run.
  absl::StatusOr<Reply> Claim(const std::string& key, const Request& request, const Caller& caller);
  // Null where there is none. Lets go of the lock while the entry's call runs.
  absl::StatusOr<const Entry*> AwaitEntry(const std::string& key, const Caller& caller,
                                          const Fingerprint* work)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // That a request with no entry can never have had one.
  absl::Status CheckIsNew(const std::string& key, const v1::RequestId& id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status OutcomeUnknown(const v1::RequestId& id, absl::string_view cause)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void Abandon(const std::string& key);
  void Finish(const std::string& key, Reply reply);
  void Trim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropOldestLargeReply() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static int64_t IdBytes(const Record& record);

  const RequestLogOptions options_;
  const std::string epoch_;
  const Clock::time_point start_ = options_.now();
  const absl::Time start_time_ = absl::Now();

  mutable absl::Mutex mutex_;
  absl::CondVar call_ended_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  // Both oldest first. The second lists those of the first that still have a large reply.
  std::deque<Record*> finished_ ABSL_GUARDED_BY(mutex_);
  std::deque<Record*> large_ ABSL_GUARDED_BY(mutex_);
  int64_t id_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t large_reply_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A request that was issued after this has not been forgotten.
  absl::Time horizon_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  // Keys that are known never to have run, once for each copy that is arriving.
  std::multiset<std::string> expected_ ABSL_GUARDED_BY(mutex_);
  RequestLogUsage usage_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::server
