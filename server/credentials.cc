#include "server/credentials.h"

#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/server_context.h>

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

constexpr unsigned kCertificateReloadSeconds = 1;

// Sees a call's headers before gRPC buffers its request, which may take 2 GiB.
class EarlyTokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  EarlyTokenCheck(const TokenFile& tokens, OnRefusal on_refusal)
      : tokens_(tokens), on_refusal_(std::move(on_refusal)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto header = [&](const char* name) {
      const auto found = headers.find(name);
      if (found == headers.end()) return absl::string_view();
      return absl::string_view(found->second.data(), found->second.size());
    };
    if (absl::StartsWith(header(":path"), "/grpc.health.v1.Health/")) return grpc::Status::OK;
    const absl::Status status =
        absl::StartsWith(header(":path"), "/gradwire.peer.PeerService/")
            ? AuthenticatePeer(*tokens_.list(), header("authorization"))
            : Authenticate(*tokens_.list(), header("authorization")).status();
    if (status.ok()) return grpc::Status::OK;
    on_refusal_(header(":path"), status);
    return {grpc::StatusCode::UNAUTHENTICATED, std::string(status.message())};
  }

 private:
  const TokenFile& tokens_;
  const OnRefusal on_refusal_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const Certificates* certificates,
                                                         const TokenFile* tokens,
                                                         OnRefusal on_refusal) {
  if (certificates == nullptr) return grpc::InsecureServerCredentials();
  const TlsOptions tls = certificates->paths();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          tls.key, tls.certificate, tls.client_authority, kCertificateReloadSeconds));
  options.watch_identity_key_cert_pairs();
  if (!tls.client_authority.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  std::shared_ptr<grpc::ServerCredentials> credentials =
      grpc::experimental::TlsServerCredentials(options);
  if (tokens != nullptr) {
    credentials->SetAuthMetadataProcessor(
        std::make_shared<EarlyTokenCheck>(*tokens, std::move(on_refusal)));
  }
  return credentials;
}

absl::string_view AuthorizationOf(const grpc::ServerContext& call) {
  const auto header = call.client_metadata().find("authorization");
  if (header == call.client_metadata().end()) return "";
  return {header->second.data(), header->second.size()};
}

absl::Status AuthenticatePeer(const TokenList& tokens, absl::string_view authorization) {
  if (absl::ConsumePrefix(&authorization, "Peer ") && tokens.IsPeerSecret(authorization))
    return absl::OkStatus();
  return Failure(Reason::kUnauthenticated, "its peers must have the same tokens as it has");
}

absl::StatusOr<std::string> Authenticate(const TokenList& tokens, absl::string_view authorization) {
  constexpr absl::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return Failure(Reason::kUnauthenticated,
                   "this server needs a token, in the header `authorization: Bearer TOKEN`");
  }
  const absl::string_view token = absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
  if (std::optional<std::string> tenant = tokens.TenantOf(token)) return *std::move(tenant);
  return Failure(Reason::kUnauthenticated, "the token is wrong, or has been revoked");
}

}  // namespace gradwire::server
