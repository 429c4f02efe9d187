#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "peer.grpc.pb.h"
#include "server/group/options.h"
#include "server/tokens.h"

namespace gradwire::server {

// The notes that a server's meetings have posted, for its peers to read. Thread-safe.
class Board final : public peer::PeerService::Service {
 public:
  // Both must outlive it. `tokens` is null where the server asks for none.
  Board(const GroupOptions& options, const TokenFile* tokens)
      : options_(options), tokens_(tokens) {}

  // False if the name is in use.
  bool Claim(const std::string& name);
  void Unclaim(const std::string& name);

  // It stays until it is removed.
  void Post(const std::string& key, std::shared_ptr<const peer::Note> note);
  void Remove(const std::string& key);
  // It outlives its author, until it has been read or its reader must have given up.
  void Leave(const std::string& key, std::shared_ptr<const peer::Note> note);

  // An author must hold a claim on its name.
  grpc::Status ReadNote(grpc::ServerContext* call, const peer::ReadNoteRequest* request,
                        peer::Note* reply) override;

 private:
  struct Posting {
    std::shared_ptr<const peer::Note> note;
    absl::Time expiry = absl::InfiniteFuture();
  };

  grpc::Status Admit(const grpc::ServerContext& call, const peer::ReadNoteRequest& request) const;

  const GroupOptions& options_;
  const TokenFile* const tokens_;
  absl::Mutex mutex_;
  absl::flat_hash_set<std::string> claims_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Posting> postings_ ABSL_GUARDED_BY(mutex_);
  absl::Time next_sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::server
