#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace gradwire::server {

// Small files of the operator's that change together. One thread uses it.
class WatchedFiles {
 public:
  explicit WatchedFiles(std::vector<std::string> paths);

  const std::string& path(int file) const { return paths_[file]; }
  const absl::StatusOr<std::string>& text(int file) const { return settled_[file]; }

  // Whether the texts have changed. That takes two calls in a row that see the same, so a file in
  // the middle of being written is passed over.
  bool Poll();

 private:
  using Texts = std::vector<absl::StatusOr<std::string>>;

  Texts Read() const;

  const std::vector<std::string> paths_;
  Texts seen_;
  Texts settled_;
};

}  // namespace gradwire::server
