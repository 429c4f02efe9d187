// Who may connect, and who a call is from.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/certificates.h"
#include "server/tokens.h"

namespace grpc {
class ServerContext;
class ServerCredentials;
}  // namespace grpc

namespace gradwire::server {

// Takes the path of a call's method, and why it was refused.
using OnRefusal = std::function<void(absl::string_view, const absl::Status&)>;

// Without `certificates` there is no TLS. With them and `tokens`, a call without a good token is
// refused before its request is received. Both must outlive the result.
std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const Certificates* certificates,
                                                         const TokenFile* tokens,
                                                         OnRefusal on_refusal);

// A call's `authorization` header, or an empty one.
absl::string_view AuthorizationOf(const grpc::ServerContext& call);

// The tenant of such a header.
absl::StatusOr<std::string> Authenticate(const TokenList& tokens, absl::string_view authorization);
// That it is from a server with the same tokens.
absl::Status AuthenticatePeer(const TokenList& tokens, absl::string_view authorization);

}  // namespace gradwire::server
