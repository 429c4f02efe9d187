#pragma once

#include <optional>
#include <string>

namespace gradwire::client {

// The files are PEM, and are read once, on connecting.
struct Tls {
  std::string ca_file;  // The authority of the server's certificate. Empty means the system's.
  // This client's own certificate and key, for a server that asks for one.
  std::string cert_file;
  std::string key_file;
  std::string server_name;  // The name in the server's certificate, if it isn't the address's.
};

struct Credentials {
  // Sent with each call. Without TLS, anyone on the network can read it.
  std::string token;
  std::optional<Tls> tls;
};

}  // namespace gradwire::client
