#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace gradwire::server {

// Somewhere to listen.
struct Address {
  std::string host;  // An IPv6 address keeps its brackets.
  int port = 0;      // 0 asks the system for a free one.

  // From HOST:PORT.
  static absl::StatusOr<Address> Parse(absl::string_view text);
  std::string ToString() const;
  std::string BareHost() const;  // Without brackets.
  // Whether only this machine can reach it. Of names, only `localhost` counts.
  bool IsLoopback() const;
};

// The error for an address that could not be bound. `purpose` is "gRPC" or "metrics".
absl::Status CannotListen(absl::string_view purpose, const Address& address);

}  // namespace gradwire::server
