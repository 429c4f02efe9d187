// Digests of a request's work, which tell a repeat from another use of its id.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/strings/string_view.h"

struct XXH3_state_s;

namespace google::protobuf {
class Message;
}

namespace gradwire::server {

// It guards against mistakes, not attacks: a client that forges one only gets its own first reply.
using Fingerprint = std::array<uint64_t, 2>;

class Fingerprinter {
 public:
  Fingerprinter();

  // How the bytes are divided among calls makes no difference.
  void AddBytes(absl::string_view bytes);
  // All of a request but its `request_id`, its `release` and its lease. These are set aside for a
  // moment, which saves copying the rest.
  void AddWork(google::protobuf::Message& request);

  Fingerprint Finish() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

Fingerprint FingerprintOf(google::protobuf::Message& request);

}  // namespace gradwire::server
