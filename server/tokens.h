#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/watched_files.h"

namespace gradwire::server {

// The bearer tokens of one version of a file. It keeps only their digests. Immutable.
class TokenList {
 public:
  // Lines of `TENANT TOKEN`. An error names the line, and never shows any of it.
  static absl::StatusOr<TokenList> Parse(absl::string_view text);

  // Takes the same time whichever token matches, and however nearly another does.
  std::optional<std::string> TenantOf(absl::string_view token) const;
  int size() const { return static_cast<int>(entries_.size()); }

  // By which the servers of a group know one another. Making it takes all the tenants' tokens.
  const std::string& peer_secret() const { return peer_secret_; }
  bool IsPeerSecret(absl::string_view text) const;

 private:
  struct Entry {
    std::array<unsigned char, 32> digest;
    std::string tenant;
  };

  std::vector<Entry> entries_;
  std::string peer_secret_;
};

// The list that a file holds now. Thread-safe, except that one thread calls Reload.
class TokenFile {
 public:
  static absl::StatusOr<std::unique_ptr<TokenFile>> Open(std::string path);

  std::shared_ptr<const TokenList> list() const;
  // Takes up a change. A file that cannot be used is logged, and leaves the list as it is.
  void Reload();

 private:
  explicit TokenFile(std::string path) : file_({std::move(path)}) {}

  absl::Status Adopt();

  WatchedFiles file_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const TokenList> list_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::server
