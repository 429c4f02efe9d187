#include "server/group/group.h"

#include <utility>

#include "absl/strings/match.h"
#include "core/engine/errors.h"
#include "server/watched_files.h"

namespace gradwire::server {

absl::StatusOr<std::unique_ptr<Group>> Group::Open(GroupOptions options, const TlsOptions& tls,
                                                   const TokenFile* tokens) {
  if (options.authority.empty()) {
    options.authority = tls.client_authority.empty() ? tls.certificate : tls.client_authority;
  } else if (const WatchedFiles file({options.authority});
             !absl::StrContains(file.text(0).value_or(""), "-----BEGIN CERTIFICATE-----")) {
    return InvalidRequest(
        "cannot use ", Quote(options.authority), " as --peer-ca: ",
        file.text(0).ok() ? "it holds no PEM certificate" : file.text(0).status().message());
  }
  return std::make_unique<Group>(std::move(options), tls, tokens);
}

}  // namespace gradwire::server
