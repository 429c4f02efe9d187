#include "server/group/options.h"

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {

std::string GroupOptions::NameOf(int peer) const {
  return absl::StrCat("rank ", peer, " (", peers[peer].ToString(), ")");
}

absl::StatusOr<GroupOptions> GroupOptions::Parse(absl::string_view text) {
  GroupOptions options;
  std::set<std::string> seen;
  for (const absl::string_view each : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    GW_ASSIGN_OR_RETURN(const Address address, Address::Parse(absl::StripAsciiWhitespace(each)));
    if (address.port == 0 || address.host == "0.0.0.0" || address.host == "[::]") {
      return InvalidRequest(Quote(address.ToString()), " is no address that the others can reach");
    }
    if (!seen.insert(address.ToString()).second) {
      return InvalidRequest(Quote(address.ToString()), " is listed twice");
    }
    options.peers.push_back(address);
  }
  if (options.peers.empty()) return InvalidRequest("it lists no address");
  return options;
}

}  // namespace gradwire::server
