// The few file operations that saved state needs. An error names a file without its folder, since
// clients may see it. A lack of room is kDiskFull.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

struct XXH3_state_s;

namespace gradwire::server::state {

using Path = std::filesystem::path;

// XXH3 of 128 bits, as `xxh128sum` prints it.
class Checksum {
 public:
  Checksum();

  void Add(absl::string_view bytes);
  std::string Finish() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

// What a manifest knows of a file.
struct StoredFile {
  std::string name;
  int64_t size_bytes = 0;
  std::string checksum;

  bool operator==(const StoredFile&) const = default;
};

// An open file, which sums the bytes that pass through it.
class File {
 public:
  // Never replaces a file. Only the owner may read it.
  static absl::StatusOr<File> Create(const Path& path);
  static absl::StatusOr<File> Open(const Path& path);
  // Holds the file, creating it if need be, until this is destroyed or the process ends.
  static absl::StatusOr<File> Lock(const Path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  absl::Status Write(absl::string_view bytes);
  // Fills all of `bytes`.
  absl::Status Read(absl::Span<char> bytes);
  absl::StatusOr<std::string> Read(int64_t size_bytes);
  absl::Status Sync() const;

  // Whether its path still leads to it.
  bool IsInPlace() const;
  // Of the bytes so far.
  StoredFile Summary() const { return {path_.filename(), size_bytes_, checksum_.Finish()}; }

 private:
  File(Path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  static absl::StatusOr<File> OpenWith(const Path& path, int flags, absl::string_view action);

  Path path_;
  int descriptor_;
  int64_t size_bytes_ = 0;
  Checksum checksum_;
};

// With any parents that it lacks, and durably.
absl::Status MakeFolder(const Path& folder);
// Makes the folder's names durable.
absl::Status SyncFolder(const Path& folder);
// Sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const Path& folder);
absl::Status RenameFile(const Path& from, const Path& to);
// Nothing unless it is a regular file.
std::optional<int64_t> SizeOfFile(const Path& path);

}  // namespace gradwire::server::state
