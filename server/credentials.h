// Who may connect, and who a call is from.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/tokens.h"

namespace grpc {
class ServerCredentials;
}

namespace gradwire::server {

// Paths of PEM files.
struct TlsOptions {
  std::string certificate;  // Empty means no TLS.
  std::string key;
  std::string client_authority;  // If set, each client needs a certificate that it signed.
};

// The files are checked now, and read again when they change. With TLS and `tokens`, which must
// outlive the result, a call without a good token is refused before its request is received.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsOptions& tls,
                                                                         const TokenFile* tokens);

// The tenant of an `authorization` header, which is empty if there was none.
absl::StatusOr<std::string> Authenticate(const TokenList& tokens, absl::string_view authorization);

}  // namespace gradwire::server
