#include "server/group/board.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/credentials.h"

namespace gradwire::server {

bool Board::Claim(const std::string& name) {
  const absl::MutexLock lock(&mutex_);
  return claims_.insert(name).second;
}

void Board::Unclaim(const std::string& name) {
  const absl::MutexLock lock(&mutex_);
  claims_.erase(name);
}

void Board::Post(const std::string& key, std::shared_ptr<const peer::Note> note) {
  const absl::MutexLock lock(&mutex_);
  postings_[key] = {std::move(note)};
}

void Board::Remove(const std::string& key) {
  const absl::MutexLock lock(&mutex_);
  postings_.erase(key);
}

void Board::Leave(const std::string& key, std::shared_ptr<const peer::Note> note) {
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex_);
  if (now > next_sweep_) {
    absl::erase_if(postings_, [&](const auto& each) { return each.second.expiry < now; });
    next_sweep_ = now + absl::Seconds(1);
  }
  postings_[key] = {std::move(note), now + absl::Seconds(options_.timeout_seconds)};
}

grpc::Status Board::Admit(const grpc::ServerContext& call,
                          const peer::ReadNoteRequest& request) const {
  if (tokens_ != nullptr) {
    const absl::Status status = AuthenticatePeer(*tokens_->list(), AuthorizationOf(call));
    if (!status.ok()) return {grpc::StatusCode::UNAUTHENTICATED, std::string(status.message())};
  }
  if (request.rank() == options_.rank && request.size() == options_.size()) return grpc::Status::OK;
  return {grpc::StatusCode::FAILED_PRECONDITION,
          absl::StrCat("it is rank ", options_.rank, " of ", options_.size(), ", and not rank ",
                       request.rank(), " of ", request.size(), ": check --peers and --rank")};
}

grpc::Status Board::ReadNote(grpc::ServerContext* call, const peer::ReadNoteRequest* request,
                             peer::Note* reply) {
  if (grpc::Status status = Admit(*call, *request); !status.ok()) return status;
  const auto is_settled = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return postings_.contains(request->key()) ||
           (!request->author().empty() && !claims_.contains(request->author()));
  };
  while (!call->IsCancelled()) {
    const absl::MutexLock lock(&mutex_);
    if (!mutex_.AwaitWithTimeout(absl::Condition(&is_settled), absl::Milliseconds(50))) continue;
    const auto found = postings_.find(request->key());
    if (found == postings_.end()) {
      return {grpc::StatusCode::NOT_FOUND, "it has left the collective, and its own call says why"};
    }
    *reply = *found->second.note;
    if (found->second.expiry != absl::InfiniteFuture()) postings_.erase(found);
    return grpc::Status::OK;
  }
  return grpc::Status::CANCELLED;
}

}  // namespace gradwire::server
