#include "server/address.h"

#include <arpa/inet.h>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

bool IsHost(absl::string_view host) {
  const bool bracketed = absl::ConsumePrefix(&host, "[");
  if (bracketed && !absl::ConsumeSuffix(&host, "]")) return false;
  return !host.empty() && absl::c_all_of(host, [&](char character) {
    return absl::ascii_isalnum(character) ||
           absl::StrContains(bracketed ? ":.%" : ".-_", character);
  });
}

}  // namespace

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  constexpr int kMaxPort = 65535;
  const size_t colon = text.rfind(':');
  Address address = {.host = std::string(text.substr(0, colon))};
  if (colon != absl::string_view::npos && IsHost(address.host) &&
      absl::SimpleAtoi(text.substr(colon + 1), &address.port) && address.port >= 0 &&
      address.port <= kMaxPort) {
    return address;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quote(text), " is not HOST:PORT with a port from 0 to 65535, such as 127.0.0.1:50051"));
}

std::string Address::ToString() const { return absl::StrCat(host, ":", port); }

std::string Address::BareHost() const {
  return std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
}

bool Address::IsLoopback() const {
  in_addr ipv4{};
  in6_addr ipv6{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == 127;
  if (inet_pton(AF_INET6, BareHost().c_str(), &ipv6) == 1) return IN6_IS_ADDR_LOOPBACK(&ipv6);
  return host == "localhost";
}

absl::Status CannotListen(absl::string_view purpose, const Address& address) {
  return absl::UnavailableError(absl::StrCat(
      "cannot listen for ", purpose, " on ", address.ToString(),
      ": the port is already in use or needs privileges, or the host is not this machine's"));
}

}  // namespace gradwire::server
