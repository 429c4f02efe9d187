#include "core/cuda/kernel_store.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace gradwire::cuda {
namespace {

namespace fs = std::filesystem;

// A file is the digest of its rest, the toolchain's digest, the sources with a form feed between
// each two, a zero, and the cubin. The version is part of the toolchain.
constexpr absl::string_view kFormatVersion = "1";
constexpr size_t kDigestSize = 32;
constexpr const char* kExtension = ".gwkernel";

std::string DigestOf(absl::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

// What is loaded from it runs on the card, so nobody else may be able to put a file there.
fs::path IfPrivate(fs::path folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat facts{};
  const bool is_private = stat(folder.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) &&
                          facts.st_uid == geteuid() && (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private ? std::move(folder) : fs::path();
}

}  // namespace

KernelStore::KernelStore(fs::path folder, const std::string& toolchain, int64_t budget_bytes)
    : folder_(IfPrivate(std::move(folder))),
      toolchain_digest_(DigestOf(absl::StrCat(kFormatVersion, " ", toolchain))),
      budget_bytes_(budget_bytes) {}

fs::path KernelStore::PathOf(const std::string& source) const {
  return folder_ / (DigestOf(toolchain_digest_ + source) + kExtension);
}

std::optional<StoredModule> KernelStore::Find(const std::string& source) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = PathOf(source);
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string file = std::move(contents).str();
  const absl::string_view rest = absl::ClippedSubstr(file, kDigestSize);
  if (!file.starts_with(DigestOf(rest) + toolchain_digest_)) return std::nullopt;

  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(rest.substr(kDigestSize), absl::MaxSplits('\0', 1));
  StoredModule module = {absl::StrSplit(parts.first, '\f'), std::string(parts.second),
                         file.substr(0, kDigestSize)};
  if (!absl::c_linear_search(module.sources, source)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return module;
}

void KernelStore::Add(const StoredModule& module) {
  if (folder_.empty()) return;
  const std::string rest = absl::StrCat(toolchain_digest_, absl::StrJoin(module.sources, "\f"),
                                        std::string(1, '\0'), module.cubin);
  const absl::MutexLock lock(&mutex_);
  // A name appears only once its file is whole. After a power cut, the digest tells.
  const fs::path draft =
      folder_ / absl::StrCat("draft-", getpid(), "-", DigestOf(rest), kExtension);
  std::error_code ignored;
  if (std::ofstream(draft, std::ios::binary) << DigestOf(rest) << rest << std::flush) {
    for (const std::string& source : module.sources) {
      fs::remove(PathOf(source), ignored);
      fs::create_hard_link(draft, PathOf(source), ignored);
    }
  }
  fs::remove(draft, ignored);
  room_bytes_ -= std::ssize(rest);
  if (room_bytes_ < 0) Shrink();
}

void KernelStore::Shrink() {
  std::vector<std::tuple<time_t, int64_t, fs::path>> names;
  int64_t total_bytes = 0;
  std::error_code error;
  for (fs::directory_iterator each(folder_, error), end; !error && each != end;
       each.increment(error)) {
    struct stat facts{};
    if (each->path().extension() != kExtension || stat(each->path().c_str(), &facts) != 0) continue;
    const int64_t share_bytes =
        facts.st_size / std::max(static_cast<int64_t>(facts.st_nlink), int64_t{1});
    names.emplace_back(facts.st_mtime, share_bytes, each->path());
    total_bytes += share_bytes;
  }
  // Going well below the budget makes this rare.
  const int64_t goal_bytes = total_bytes > budget_bytes_ ? budget_bytes_ / 4 * 3 : budget_bytes_;
  absl::c_sort(names);
  for (const auto& [time, share_bytes, path] : names) {
    if (total_bytes <= goal_bytes) break;
    fs::remove(path, error);
    total_bytes -= share_bytes;
  }
  room_bytes_ = budget_bytes_ - total_bytes;
}

}  // namespace gradwire::cuda
