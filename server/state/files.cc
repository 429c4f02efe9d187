#include "server/state/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <new>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server::state {
namespace {

absl::Status FileFailure(absl::string_view action, const Path& path, int error = errno) {
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return Failure(is_full ? Reason::kDiskFull : Reason::kServerFault, "cannot ", action, " ",
                 Quote(path.filename().string()), ": ", std::generic_category().message(error));
}

}  // namespace

Checksum::Checksum()
    : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (state_ == nullptr) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Checksum::Add(absl::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Checksum::Finish() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

absl::StatusOr<File> File::OpenWith(const Path& path, int flags, absl::string_view action) {
  File file(path, -1);
  file.descriptor_ = open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file.descriptor_ < 0) return FileFailure(action, path);
  return file;
}

absl::StatusOr<File> File::Create(const Path& path) {
  return OpenWith(path, O_WRONLY | O_CREAT | O_EXCL, "create");
}

absl::StatusOr<File> File::Open(const Path& path) {
  return OpenWith(path, O_RDONLY | O_NONBLOCK, "open");  // A pipe in its place must not hang.
}

absl::StatusOr<File> File::Lock(const Path& path) {
  GW_ASSIGN_OR_RETURN(File file, OpenWith(path, O_RDWR | O_CREAT, "create"));
  if (flock(file.descriptor_, LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) return FileFailure("lock", path);
  return Failure(Reason::kServerFault, "another server is using it");
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      size_bytes_(other.size_bytes_),
      checksum_(std::move(other.checksum_)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status File::Write(absl::string_view bytes) {
  checksum_.Add(bytes);
  size_bytes_ += std::ssize(bytes);
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return FileFailure("write", path_);
    if (count > 0) bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status File::Read(absl::Span<char> bytes) {
  for (absl::Span<char> rest = bytes; !rest.empty();) {
    const ssize_t count = read(descriptor_, rest.data(), rest.size());
    if (count == 0) return Failure(Reason::kDamagedState, "it is cut short");
    if (count < 0 && errno != EINTR) return FileFailure("read", path_);
    if (count > 0) rest.remove_prefix(count);
  }
  checksum_.Add({bytes.data(), bytes.size()});
  size_bytes_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::Read(int64_t size_bytes) {
  std::string bytes(size_bytes, '\0');
  GW_RETURN_IF_ERROR(Read(absl::MakeSpan(bytes)));
  return bytes;
}

absl::Status File::Sync() const {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : FileFailure("sync", path_);
}

bool File::IsInPlace() const {
  struct stat held = {};
  struct stat named = {};
  return fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

absl::Status MakeFolder(const Path& folder) {
  Path made;
  for (const Path& part : std::filesystem::absolute(folder)) {
    const Path parent = made;
    made /= part;
    if (std::error_code unknown; std::filesystem::is_directory(made, unknown)) continue;
    if (mkdir(made.c_str(), S_IRWXU) != 0) return FileFailure("create the folder", made);
    GW_RETURN_IF_ERROR(SyncFolder(parent));
  }
  return absl::OkStatus();
}

absl::Status SyncFolder(const Path& folder) {
  GW_ASSIGN_OR_RETURN(const File opened, File::Open(folder));
  return opened.Sync();
}

absl::StatusOr<std::vector<std::string>> ListFolder(const Path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    names.push_back(next->path().filename());
  }
  if (error) return FileFailure("list", folder, error.value());
  std::sort(names.begin(), names.end());
  return names;
}

absl::Status RenameFile(const Path& from, const Path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : FileFailure("create", to);
}

std::optional<int64_t> SizeOfFile(const Path& path) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return std::nullopt;
  return facts.st_size;
}

}  // namespace gradwire::server::state
