#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/address.h"

namespace gradwire::server {

struct GroupOptions {
  std::vector<Address> peers;  // By rank, this server among them. Empty means no group.
  int rank = 0;
  std::string authority;  // The PEM file that peers' certificates are checked against.
  double timeout_seconds = 60;

  int size() const { return static_cast<int>(peers.size()); }
  // Such as "rank 1 (host:50051)".
  std::string NameOf(int peer) const;

  // From addresses with commas between them.
  static absl::StatusOr<GroupOptions> Parse(absl::string_view text);
};

}  // namespace gradwire::server
