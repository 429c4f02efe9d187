#include "server/watched_files.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace gradwire::server {
namespace {

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block;
  while (file && text.size() <= kMaxBytes) {
    text.append(block.data(), file.read(block.data(), block.size()).gcount());
  }
  if (text.size() > kMaxBytes) return absl::InvalidArgumentError("it is above 4 MiB");
  if (!file.eof()) return absl::InvalidArgumentError(std::strerror(errno));
  return text;
}

}  // namespace

WatchedFiles::WatchedFiles(std::vector<std::string> paths)
    : paths_(std::move(paths)), seen_(Read()), settled_(seen_) {}

bool WatchedFiles::Poll() {
  const Texts earlier = std::exchange(seen_, Read());
  if (seen_ != earlier || seen_ == settled_) return false;
  settled_ = seen_;
  return true;
}

WatchedFiles::Texts WatchedFiles::Read() const {
  Texts texts;
  for (const std::string& path : paths_) texts.push_back(ReadSmallFile(path));
  return texts;
}

}  // namespace gradwire::server
