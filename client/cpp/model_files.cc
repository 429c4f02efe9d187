#include "client/cpp/model_files.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/status.h"
#include "client/cpp/transfer.h"

namespace gradwire::client {
namespace {

namespace fs = std::filesystem;

std::string QuotePath(const fs::path& path) {
  return absl::StrCat("'", absl::Utf8SafeCEscape(path.string()), "'");
}

template <typename... Parts>
absl::Status InvalidModel(const Parts&... parts) {
  return Failure(absl::StatusCode::kInvalidArgument, absl::StrCat(parts...), "INVALID_MODEL");
}

absl::StatusOr<FileRange> WholeFile(const fs::path& path, const std::string& what) {
  std::error_code error;
  FileRange file{.path = fs::canonical(path, error)};
  if (!error && !fs::is_regular_file(file.path, error)) {
    return InvalidModel(what, " is not a regular file");
  }
  if (!error) file.size_bytes = static_cast<int64_t>(fs::file_size(file.path, error));
  if (error) return InvalidModel("cannot read ", what, ": ", error.message());
  return file;
}

bool IsInside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

absl::StatusOr<ModelFiles> ModelFiles::At(const std::string& path) {
  const std::string what = "the model " + QuotePath(path);
  ModelFiles files;
  ASSIGN_OR_RETURN(files.model_, WholeFile(path, what));
  if (files.model_.size_bytes == 0) return InvalidModel(what, " is an empty file");
  std::error_code error;
  files.folder_ = fs::canonical(fs::path(path).parent_path() / ".", error);
  if (error) return InvalidModel("cannot find the folder of ", what, ": ", error.message());
  return files;
}

absl::StatusOr<FileRange> ModelFiles::External(const std::string& location, int64_t offset_bytes,
                                               int64_t size_bytes) const {
  const fs::path relative = location;
  const std::string what = "the model's external data " + QuotePath(relative);
  if (relative.empty() || relative.is_absolute() || absl::StrContains(location, '\0') ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    return InvalidModel(what, " must be a relative path with no '..'");
  }
  ASSIGN_OR_RETURN(const FileRange file, WholeFile(folder_ / relative, what));
  if (!IsInside(file.path, folder_) && file.path.parent_path() != model_.path.parent_path()) {
    return InvalidModel(what, " is a link that leads out of the model's folder: copy it there");
  }
  if (offset_bytes < 0 || size_bytes < 0 || size_bytes > file.size_bytes - offset_bytes) {
    return InvalidModel(what, " is cut short: it has ", file.size_bytes,
                        " bytes, and the model needs ", size_bytes, " from offset ", offset_bytes);
  }
  return FileRange{file.path, offset_bytes, size_bytes};
}

absl::Status ReadChunks(const FileRange& range, absl::FunctionRef<bool(absl::string_view)> take) {
  std::ifstream file(range.path, std::ios::binary);
  if (!file) {
    const std::string cause = std::generic_category().message(errno);
    return InvalidModel("cannot read ", QuotePath(range.path), ": ", cause);
  }
  file.seekg(range.offset_bytes);
  std::string chunk;
  for (int64_t left = range.size_bytes; left > 0; left -= std::ssize(chunk)) {
    chunk.resize(std::min<int64_t>(left, kChunkBytes));
    if (!file.read(chunk.data(), std::ssize(chunk))) {
      return InvalidModel("cannot read all of ", QuotePath(range.path), ": has it just changed?");
    }
    if (!take(chunk)) break;
  }
  return absl::OkStatus();
}

}  // namespace gradwire::client
