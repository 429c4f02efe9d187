#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "peer.grpc.pb.h"
#include "server/certificates.h"
#include "server/group/options.h"
#include "server/tokens.h"

namespace gradwire::server {

// A server's connections to its peers' boards. Thread-safe.
class Links {
 public:
  struct Question {
    int rank = 0;
    std::string key;
    std::string author;  // Empty where the rank may be yet to come.
  };
  // False asks again.
  using Accept = absl::FunctionRef<bool(int rank, peer::Note& note)>;

  // `options` and `tokens`, which may be null, must outlive it.
  Links(const GroupOptions& options, TlsOptions tls, const TokenFile* tokens)
      : options_(options), tls_(std::move(tls)), tokens_(tokens), stubs_(options.size()) {}

  // Asks all at once, until each has answered, one has failed, or the thread's job is unwanted. The
  // first of the ranks that are awaited then is left in `awaited`.
  absl::Status Ask(absl::Span<const Question> questions, Accept accept, int& awaited);

 private:
  using Stub = peer::PeerService::Stub;
  struct Asking;

  std::shared_ptr<Stub> StubOf(int rank);
  // The next call connects afresh, with no back-off and with the files as they are then.
  void Forget(int rank);
  void Start(Asking& asking, grpc::CompletionQueue& queue);

  const GroupOptions& options_;
  const TlsOptions tls_;
  const TokenFile* const tokens_;
  absl::Mutex mutex_;
  std::vector<std::shared_ptr<Stub>> stubs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::server
