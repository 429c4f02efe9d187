#include "server/credentials.h"

#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

constexpr unsigned kCertificateReloadSeconds = 1;

// gRPC would start with bad files, and only fail each handshake.
absl::Status CheckPemFiles(const TlsOptions& tls) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("cannot start OpenSSL");
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  const auto check = [](int result, absl::string_view what, const std::string& path) {
    if (result == 1) return absl::OkStatus();
    const auto error = ERR_get_error();
    ERR_clear_error();
    const char* cause = ERR_GET_LIB(error) == ERR_LIB_SYS ? std::strerror(ERR_GET_REASON(error))
                                                          : ERR_reason_error_string(error);
    return absl::InvalidArgumentError(absl::StrCat("cannot use ", Quote(path), " as ", what, ": ",
                                                   absl::NullSafeStringView(cause)));
  };
  GW_RETURN_IF_ERROR(
      check(SSL_CTX_use_certificate_chain_file(context.get(), tls.certificate.c_str()),
            "a PEM certificate", tls.certificate));
  constexpr absl::string_view kKey = "the certificate's PEM key, without a password";
  GW_RETURN_IF_ERROR(
      check(SSL_CTX_use_PrivateKey_file(context.get(), tls.key.c_str(), SSL_FILETYPE_PEM), kKey,
            tls.key));
  GW_RETURN_IF_ERROR(check(SSL_CTX_check_private_key(context.get()), kKey, tls.key));
  if (tls.client_authority.empty()) return absl::OkStatus();
  return check(SSL_CTX_load_verify_locations(context.get(), tls.client_authority.c_str(), nullptr),
               "the clients' PEM authority", tls.client_authority);
}

// Sees a call's headers before gRPC buffers its request, which may take 2 GiB.
class EarlyTokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit EarlyTokenCheck(const TokenFile& tokens) : tokens_(tokens) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto header = [&](const char* name) {
      const auto found = headers.find(name);
      if (found == headers.end()) return absl::string_view();
      return absl::string_view(found->second.data(), found->second.size());
    };
    if (absl::StartsWith(header(":path"), "/grpc.health.v1.Health/")) return grpc::Status::OK;
    const absl::Status status = Authenticate(*tokens_.list(), header("authorization")).status();
    if (status.ok()) return grpc::Status::OK;
    return {grpc::StatusCode::UNAUTHENTICATED, std::string(status.message())};
  }

 private:
  const TokenFile& tokens_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsOptions& tls,
                                                                         const TokenFile* tokens) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  GW_RETURN_IF_ERROR(CheckPemFiles(tls));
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
    credentials->SetAuthMetadataProcessor(std::make_shared<EarlyTokenCheck>(*tokens));
  }
  return credentials;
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
