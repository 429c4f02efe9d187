#pragma once

#include <array>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/watched_files.h"

namespace gradwire::server {

// Paths of PEM files.
struct TlsOptions {
  std::string certificate;  // Empty means no TLS.
  std::string key;
  std::string client_authority;  // If set, each client needs a certificate that it signed.
};

// Copies of the operator's files that were found good together, for gRPC to watch. Given the files
// themselves, it aborts on an empty one, and fails every handshake on any other mistake.
class Certificates {
 public:
  static absl::StatusOr<std::unique_ptr<Certificates>> Open(const TlsOptions& files);

  TlsOptions paths() const { return PathsOf(copies_); }
  // Takes up a change. Files that cannot be used are logged, and leave the copies as they are.
  void Reload();

 private:
  // A file in memory.
  class Copy {
   public:
    Copy();
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;
    ~Copy();

    std::string path() const;
    bool Write(const std::string& text) const;
    // From now on, the path leads to the other's bytes.
    bool Become(const Copy& other) const;

   private:
    const int descriptor_;
  };
  using Copies = std::array<Copy, 3>;  // In TlsOptions' order.

  explicit Certificates(const TlsOptions& files);

  TlsOptions PathsOf(const Copies& copies) const;
  absl::Status Check(const Copies& copies) const;
  absl::Status Adopt();

  const int count_;
  WatchedFiles files_;
  Copies copies_;
};

}  // namespace gradwire::server
