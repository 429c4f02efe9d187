#include "server/request_log.h"

#include <algorithm>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/shrink.h"

namespace gradwire::server {
namespace {

constexpr size_t kMaxIdBytes = 256;
constexpr size_t kMaxSmallReplyBytes = 1024;
// What the containers and the allocator spend on an entry.
constexpr int64_t kEntryOverheadBytes = 224;
// Room for a client's clock to run fast. Forgetting an id moves the horizon up to its issue time,
// so times far ahead would shut out everyone else's calls.
constexpr absl::Duration kMaxClockLead = absl::Seconds(10);
// How often a waiting repeat looks whether its own client is still there.
constexpr absl::Duration kPollInterval = absl::Milliseconds(50);

std::string NewEpoch() {
  absl::BitGen random;
  return absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
}

absl::Status CheckSize(const v1::RequestId& id) {
  if (!id.id().empty() && id.id().size() <= kMaxIdBytes) return absl::OkStatus();
  return InvalidRequest("request_id.id must have from 1 to ", kMaxIdBytes, " bytes, but has ",
                        id.id().size());
}

std::string KeyOf(const v1::RequestId& id, int part) { return absl::StrCat(part, ":", id.id()); }

absl::Time IssueTime(const v1::RequestId& id) {
  return absl::FromUnixSeconds(id.issue_time().seconds()) +
         absl::Nanoseconds(id.issue_time().nanos());
}

// The call has happened by now, so a lack of memory must not fail it.
std::shared_ptr<const std::string> TrySerialize(const google::protobuf::MessageLite& reply,
                                                int64_t max_bytes) {
  if (std::cmp_greater(reply.ByteSizeLong(), max_bytes)) return nullptr;
  try {
    return std::make_shared<const std::string>(reply.SerializeAsString());
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

bool IsLarge(const std::shared_ptr<const std::string>& reply) {
  return reply != nullptr && reply->size() > kMaxSmallReplyBytes;
}

}  // namespace

RequestLog::RequestLog(RequestLogOptions options)
    : options_(std::move(options)), epoch_(NewEpoch()) {}

absl::StatusOr<RequestLog::Outcome> RequestLog::RunOnce(const Request& request,
                                                        const Caller& caller,
                                                        google::protobuf::MessageLite& reply,
                                                        absl::FunctionRef<absl::Status()> run) {
  GW_RETURN_IF_ERROR(CheckSize(request.id));
  caller.NoteRequestId(request.id.id());
  const std::string key = KeyOf(request.id, request.part);
  GW_ASSIGN_OR_RETURN(const Reply first, Claim(key, request, caller));
  if (first != nullptr) {
    if (reply.ParseFromString(*first)) return Outcome::kRepeated;
    return Failure(Reason::kServerFault, "a remembered reply cannot be read");
  }
  absl::Cleanup abandon = [&] { Abandon(key); };
  GW_RETURN_IF_ERROR(run());
  std::move(abandon).Cancel();
  Finish(key, TrySerialize(reply, options_.max_large_reply_bytes));
  return Outcome::kRan;
}

absl::StatusOr<bool> RequestLog::ExpectIfNew(const v1::RequestId& id, const Caller& caller) {
  GW_RETURN_IF_ERROR(CheckSize(id));
  caller.NoteRequestId(id.id());
  const std::string key = KeyOf(id, /*part=*/0);
  const absl::MutexLock lock(&mutex_);
  GW_ASSIGN_OR_RETURN(const Entry* entry, AwaitEntry(key, caller, /*work=*/nullptr));
  if (entry != nullptr) return false;
  GW_RETURN_IF_ERROR(CheckIsNew(key, id));
  expected_.insert(key);
  return true;
}

void RequestLog::StopExpecting(const v1::RequestId& id) {
  const absl::MutexLock lock(&mutex_);
  expected_.extract(KeyOf(id, /*part=*/0));
}

void RequestLog::Sweep() {
  const absl::MutexLock lock(&mutex_);
  Trim();
  ShrinkIfMostlyEmpty(entries_);
}

void RequestLog::ReadClock(v1::ServerClock& clock) const {
  const timespec now = absl::ToTimespec(Now());
  clock.set_epoch(epoch_);
  clock.mutable_now()->set_seconds(now.tv_sec);
  clock.mutable_now()->set_nanos(static_cast<int32_t>(now.tv_nsec));
}

RequestLogUsage RequestLog::usage() const {
  const absl::MutexLock lock(&mutex_);
  RequestLogUsage usage = usage_;
  usage.ids = std::ssize(finished_);
  usage.size_bytes = id_bytes_ + large_reply_bytes_;
  return usage;
}

absl::Time RequestLog::Now() const {
  return start_time_ + absl::FromChrono(options_.now() - start_);
}

absl::StatusOr<RequestLog::Reply> RequestLog::Claim(const std::string& key, const Request& request,
                                                    const Caller& caller) {
  const absl::MutexLock lock(&mutex_);
  GW_ASSIGN_OR_RETURN(const Entry* entry, AwaitEntry(key, caller, &request.work));
  if (entry == nullptr) {
    GW_RETURN_IF_ERROR(CheckIsNew(key, request.id));
    entries_[key] = {.work = request.work, .issued_by = std::max(Now(), IssueTime(request.id))};
    return Reply();
  }
  if (entry->work != request.work) {
    ++usage_.reused_ids;
    return Failure(Reason::kRequestIdReused, "the request id ", Quote(request.id.id()),
                   " was used for other work: give each call an id of its own");
  }
  if (entry->reply == nullptr) {
    return OutcomeUnknown(request.id, "has run, but there was no room to keep its reply");
  }
  ++usage_.replays;
  return entry->reply;
}

absl::StatusOr<const RequestLog::Entry*> RequestLog::AwaitEntry(const std::string& key,
                                                                const Caller& caller,
                                                                const Fingerprint* work) {
  while (true) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    const Entry& entry = found->second;
    // Waiting for other work could be waiting for oneself: a step with its own batch's id.
    if (entry.finished || (work != nullptr && entry.work != *work)) return &entry;
    call_ended_.WaitWithTimeout(&mutex_, kPollInterval);
    mutex_.Unlock();
    const absl::Status present = caller.CheckPresent();
    mutex_.Lock();
    GW_RETURN_IF_ERROR(present);
  }
}

absl::Status RequestLog::CheckIsNew(const std::string& key, const v1::RequestId& id) {
  const bool from_another_run = id.epoch().empty()
                                    ? id.has_issue_time() && IssueTime(id) < start_time_
                                    : id.epoch() != epoch_;
  if (from_another_run) return OutcomeUnknown(id, "was first sent before this server started");
  if (!id.has_issue_time()) return absl::OkStatus();

  const absl::Time issued = IssueTime(id);
  const absl::Time now = Now();
  if (issued > now + kMaxClockLead) {
    return InvalidRequest("request_id.issue_time is ", absl::ToInt64Seconds(issued - now),
                          " seconds ahead of the server's clock, which GetServerInfo gives");
  }
  if (issued <= std::max(horizon_, now - absl::FromChrono(options_.retention)) &&
      !expected_.contains(key)) {
    return OutcomeUnknown(id, "is too old for the server to know whether it has run");
  }
  return absl::OkStatus();
}

absl::Status RequestLog::OutcomeUnknown(const v1::RequestId& id, absl::string_view cause) {
  ++usage_.unknown_outcomes;
  return Failure(Reason::kOutcomeUnknown, "the request ", Quote(id.id()), " ", cause,
                 ". It was not run now");
}

void RequestLog::Abandon(const std::string& key) {
  const absl::MutexLock lock(&mutex_);
  entries_.erase(key);
  call_ended_.SignalAll();
}

void RequestLog::Finish(const std::string& key, Reply reply) {
  const absl::MutexLock lock(&mutex_);
  Record& record = *entries_.find(key);
  Entry& entry = record.second;
  entry.finished = Now();
  entry.reply = std::move(reply);
  expected_.erase(key);
  call_ended_.SignalAll();

  finished_.push_back(&record);
  id_bytes_ += IdBytes(record);
  if (IsLarge(entry.reply)) {
    large_.push_back(&record);
    large_reply_bytes_ += std::ssize(*entry.reply);
  }
  Trim();
}

void RequestLog::Trim() {
  while (large_reply_bytes_ > options_.max_large_reply_bytes) DropOldestLargeReply();
  const absl::Time expired = Now() - absl::FromChrono(options_.retention);
  while (!finished_.empty()) {
    const auto& [key, entry] = *finished_.front();
    if (id_bytes_ <= options_.max_id_bytes && *entry.finished > expired) break;
    if (!large_.empty() && large_.front() == finished_.front()) DropOldestLargeReply();
    horizon_ = std::max(horizon_, entry.issued_by);
    id_bytes_ -= IdBytes(*finished_.front());
    entries_.erase(entries_.find(key));
    finished_.pop_front();
  }
}

void RequestLog::DropOldestLargeReply() {
  Reply& reply = large_.front()->second.reply;
  large_reply_bytes_ -= std::ssize(*reply);
  reply = nullptr;
  large_.pop_front();
}

int64_t RequestLog::IdBytes(const Record& record) {
  const auto& [key, entry] = record;
  const bool has_small_reply = entry.reply != nullptr && !IsLarge(entry.reply);
  return kEntryOverheadBytes + std::ssize(key) + (has_small_reply ? std::ssize(*entry.reply) : 0);
}

}  // namespace gradwire::server
