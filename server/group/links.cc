#include "server/group/links.h"

#include <grpcpp/create_channel.h>

#include <fstream>
#include <list>
#include <optional>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "core/base/job.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

constexpr absl::Duration kLookInterval = absl::Milliseconds(20);
// A peer that cannot be reached for this long counts as dead, however much time is left.
constexpr absl::Duration kUnreachablePatience = absl::Seconds(3);
constexpr absl::Duration kReconnectPause = absl::Milliseconds(100);

std::string TextOfFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(text).str();
}

std::shared_ptr<grpc::ChannelCredentials> PeerCredentials(const TlsOptions& tls,
                                                          const std::string& authority) {
  if (tls.certificate.empty()) return grpc::InsecureChannelCredentials();
  // Never empty, which would trust every public authority.
  grpc::SslCredentialsOptions options = {.pem_root_certs = TextOfFile(authority) + "\n"};
  if (!tls.client_authority.empty()) {
    options.pem_private_key = TextOfFile(tls.key);
    options.pem_cert_chain = TextOfFile(tls.certificate);
  }
  return grpc::SslCredentials(options);
}

}  // namespace

struct Links::Asking {
  explicit Asking(const Question& asked) : question(asked) {}

  const Question& question;
  absl::Time next_start;
  std::optional<grpc::ClientContext> context;  // While a call is under way.
  std::shared_ptr<Stub> stub;
  peer::Note note;
  grpc::Status status;
};

std::shared_ptr<Links::Stub> Links::StubOf(int rank) {
  const absl::MutexLock lock(&mutex_);
  if (stubs_[rank] == nullptr) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    stubs_[rank] = peer::PeerService::NewStub(
        grpc::CreateCustomChannel("dns:///" + options_.peers[rank].ToString(),
                                  PeerCredentials(tls_, options_.authority), arguments));
  }
  return stubs_[rank];
}

void Links::Forget(int rank) {
  const absl::MutexLock lock(&mutex_);
  stubs_[rank] = nullptr;
}

void Links::Start(Asking& asking, grpc::CompletionQueue& queue) {
  peer::ReadNoteRequest request;
  request.set_rank(asking.question.rank);
  request.set_size(options_.size());
  request.set_key(asking.question.key);
  request.set_author(asking.question.author);
  grpc::ClientContext& context = asking.context.emplace();
  if (tokens_ != nullptr)
    context.AddMetadata("authorization", "Peer " + tokens_->list()->peer_secret());
  asking.stub = StubOf(asking.question.rank);
  asking.stub->AsyncReadNote(&context, request, &queue)
      ->Finish(&asking.note, &asking.status, &asking);
}

absl::Status Links::Ask(absl::Span<const Question> questions, Accept accept, int& awaited) {
  const absl::Time start = absl::Now();
  grpc::CompletionQueue queue;
  std::list<Asking> open;
  for (const Question& question : questions) open.emplace_back(question);
  void* tag = nullptr;
  bool unused = false;
  const absl::Cleanup give_up = [&] {
    for (Asking& asking : open) {
      if (asking.context) asking.context->TryCancel();
      Forget(asking.question.rank);
    }
    queue.Shutdown();
    while (queue.Next(&tag, &unused)) {
    }
  };

  while (!open.empty()) {
    awaited = open.front().question.rank;
    if (absl::Status wanted = JobScope::CheckWanted(); !wanted.ok()) return wanted;
    for (Asking& asking : open) {
      if (!asking.context && absl::Now() >= asking.next_start) Start(asking, queue);
    }
    const auto next_look = absl::ToChronoTime(absl::Now() + kLookInterval);
    if (queue.AsyncNext(&tag, &unused, next_look) != grpc::CompletionQueue::GOT_EVENT) continue;

    Asking& asking = *static_cast<Asking*>(tag);
    const int rank = asking.question.rank;
    asking.context.reset();
    if (asking.status.ok()) {
      asking.next_start = absl::Now() + kLookInterval;
      if (accept(rank, asking.note))
        open.remove_if([&](const Asking& each) { return &each == tag; });
      continue;
    }
    const bool is_unreachable = asking.status.error_code() == grpc::StatusCode::UNAVAILABLE;
    if (!is_unreachable || !asking.question.author.empty() ||
        absl::Now() > start + kUnreachablePatience) {
      return Failure(
          Reason::kPeerFailed, options_.NameOf(rank),
          is_unreachable ? " cannot be reached: " : " answered: ", asking.status.error_message());
    }
    Forget(rank);
    asking.next_start = absl::Now() + kReconnectPause;
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server
