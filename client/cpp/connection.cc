#include "client/cpp/connection.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "google/protobuf/util/time_util.h"
#include "gradwire/v1/lifetime.pb.h"
#include "gradwire/v1/tensor.pb.h"

namespace gradwire::client {
namespace {

using google::protobuf::util::TimeUtil;

// Bounds how long a server that has stopped answering can hold up a destructor.
constexpr absl::Duration kLeaseCallTimeout = absl::Seconds(5);
constexpr absl::Duration kFirstPause = absl::Milliseconds(5);
constexpr absl::Duration kLongestPause = absl::Seconds(1);
constexpr absl::Duration kLineIdleTime = absl::Milliseconds(100);
constexpr size_t kRememberedIds = 100'000;

std::string RandomPrefix() {
  std::random_device random;
  std::string prefix;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&prefix, absl::Hex(random(), absl::kZeroPad8));
  return prefix;
}

}  // namespace

Connection::Connection(Channel channel, absl::Duration call_timeout, absl::Duration retry_timeout,
                       std::function<void(const Progress&)> on_progress)
    : channel_(std::move(channel)),
      call_timeout_(call_timeout),
      retry_timeout_(retry_timeout),
      on_progress_(std::move(on_progress)),
      id_prefix_(RandomPrefix()) {}

Connection::~Connection() {
  if (!keep_alive_.joinable()) return;
  closing_.Notify();
  keep_alive_.join();
  v1::RevokeLeaseRequest request;
  request.set_lease(lease_);
  v1::RevokeLeaseResponse response;
  // A lease that cannot be revoked expires.
  channel_.Call(request, response, absl::Now() + kLeaseCallTimeout).IgnoreError();
}

absl::Status Connection::StartLease(absl::Duration ttl, absl::Duration timeout) {
  v1::GrantLeaseRequest request;
  *request.mutable_ttl() = TimeUtil::NanosecondsToDuration(absl::ToInt64Nanoseconds(ttl));
  request.mutable_request_id()->set_id(id_prefix_);
  v1::GrantLeaseResponse response;
  absl::Status status;
  Retry(timeout, [&](absl::Time deadline) {
    status = channel_.Call(request, response, deadline);
    // A wrong address is reported at once.
    return channel_.unreachable() ? absl::OkStatus() : status;
  }).IgnoreError();
  RETURN_IF_ERROR(status);

  lease_ = response.lease();
  epoch_ = response.clock().epoch();
  SetClock(response.clock());
  keep_alive_ = std::thread([this, ttl] { KeepLeaseAlive(ttl / 3); });
  return absl::OkStatus();
}

bool Connection::Pause(absl::Duration duration) {
  for (; duration > absl::ZeroDuration(); duration -= kLongestPause) {
    if (closing_.WaitForNotificationWithTimeout(std::min(duration, kLongestPause))) return false;
    line_.CloseIfIdleFor(kLineIdleTime);
  }
  return !closing_.HasBeenNotified();
}

void Connection::KeepLeaseAlive(absl::Duration interval) {
  absl::Duration pause = interval;
  while (Pause(pause)) {
    const Envelope envelope{.release = TakeDropped()};
    v1::KeepLeaseAliveRequest request;
    request.set_lease(lease_);
    Complete(envelope, request);
    v1::KeepLeaseAliveResponse response;
    const absl::Status status = channel_.Call(request, response, absl::Now() + kLeaseCallTimeout);
    if (absl::IsNotFound(status)) {
      pause = absl::InfiniteDuration();  // The lease is gone, but idle lines must still be closed.
    } else if (status.ok()) {
      SetClock(response.clock());
      pause = interval;
    } else {
      ReturnDropped(envelope.release);
      pause = std::min(interval / 4, kLongestPause);
    }
  }
}

void Connection::Retain(const std::string& handle) {
  absl::MutexLock lock(&mutex_);
  ++reference_counts_[handle];
}

void Connection::Drop(const std::string& handle) {
  absl::MutexLock lock(&mutex_);
  const auto count = reference_counts_.find(handle);
  if (--count->second > 0) return;
  reference_counts_.erase(count);
  dropped_.push_back(handle);
}

absl::Status Connection::ReleaseNow(const std::string& handle) {
  v1::ReleaseRequest request;
  request.add_handles(handle);
  return Call<v1::ReleaseResponse>(std::move(request)).status();
}

std::vector<std::string> Connection::TakeDropped() {
  absl::MutexLock lock(&mutex_);
  return std::exchange(dropped_, {});
}

void Connection::ReturnDropped(const std::vector<std::string>& handles) {
  absl::MutexLock lock(&mutex_);
  dropped_.insert(dropped_.end(), handles.begin(), handles.end());
}

absl::Status Connection::Retry(absl::Duration timeout, Attempt attempt) const {
  const absl::Time deadline = absl::Now() + timeout;
  // Only the time between attempts counts, since a call may rightly run for long.
  absl::Duration patience = retry_timeout_;
  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    absl::Status status = attempt(deadline);
    if (!IsTransient(status)) return status;
    const absl::Time failed_at = absl::Now();
    const absl::Time give_up_at = std::min(deadline, failed_at + patience);
    if (failed_at + pause >= give_up_at) return status;
    absl::SleepFor(pause);
    if (!channel_.Reconnect(give_up_at)) return status;
    patience -= absl::Now() - failed_at;
  }
}

void Connection::SetClock(const v1::ServerClock& clock) {
  absl::MutexLock lock(&mutex_);
  server_time_ = absl::FromUnixNanos(TimeUtil::TimestampToNanoseconds(clock.now()));
  server_time_arrival_ = std::chrono::steady_clock::now();
}

std::optional<Envelope::Ticket> Connection::IssueTicket(Effect effect) {
  if (effect == Effect::kReads) return std::nullopt;
  absl::MutexLock lock(&mutex_);
  const auto elapsed = std::chrono::steady_clock::now() - server_time_arrival_;
  return Envelope::Ticket{.id = absl::StrCat(id_prefix_, "-", ++ticket_count_),
                          .issue_time = server_time_ + absl::FromChrono(elapsed)};
}

void Connection::Stamp(const Envelope::Ticket& ticket, v1::RequestId& request_id) {
  absl::Time issue_time = ticket.issue_time;
  if (request_id.id().empty()) {
    request_id.set_id(ticket.id);
  } else {
    issue_time = FirstIssueTime(request_id.id(), issue_time);
  }
  request_id.set_epoch(epoch_);
  *request_id.mutable_issue_time() =
      TimeUtil::NanosecondsToTimestamp(absl::ToUnixNanos(issue_time));
}

absl::Time Connection::FirstIssueTime(const std::string& chosen_id, absl::Time now) {
  absl::MutexLock lock(&mutex_);
  const auto [entry, is_new] = first_issue_times_.emplace(chosen_id, now);
  if (is_new) chosen_ids_.push_back(chosen_id);
  if (chosen_ids_.size() > kRememberedIds) {
    first_issue_times_.erase(chosen_ids_.front());
    chosen_ids_.pop_front();
  }
  return entry->second;
}

void Connection::CompleteLifetime(v1::Lifetime& lifetime) const {
  if (!lifetime.has_name()) lifetime.set_lease(lease_);
}

void Connection::CompleteFormat(v1::ReplyFormat& format) {
  format.set_encoding(v1::ENCODING_BYTES);
  // A call that can fall back on a download has set a limit.
  if (format.max_bytes() == 0) format.set_max_bytes(std::numeric_limits<int32_t>::max());
}

}  // namespace gradwire::client
