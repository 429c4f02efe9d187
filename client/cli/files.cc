#include "client/cli/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "client/cli/failures.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

// The draft of the open OutputFile, for the signal handler.
std::atomic<const char*> unfinished_draft = nullptr;

void RemoveDraftAndEnd(int signal_number) {
  if (const char* draft = unfinished_draft) unlink(draft);
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

absl::Status LastSystemError() {
  return absl::UnknownError(std::generic_category().message(errno));
}

absl::Status OfFile(const std::string& path, const absl::Status& status) {
  return status.ok() ? status : FileError(path, status.message());
}

// A regular file is mapped, so that a large one is not held twice.
template <typename Parse>
auto ParseFile(const std::string& path, Parse parse) -> decltype(parse("")) {
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return LastSystemError();
  const absl::Cleanup close_file = [&] { close(descriptor); };
  struct stat info{};
  if (path != "-" && fstat(descriptor, &info) == 0 && S_ISREG(info.st_mode)) {
    const auto size = static_cast<size_t>(info.st_size);
    if (void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        start != MAP_FAILED) {
      const absl::Cleanup unmap = [&] { munmap(start, size); };
      return parse(absl::string_view(static_cast<const char*>(start), size));
    }
  }
  std::string bytes;
  std::array<char, 65536> block{};
  while (const ssize_t count = read(descriptor, block.data(), block.size())) {
    if (count < 0) return LastSystemError();
    bytes.append(block.data(), count);
  }
  return parse(bytes);
}

absl::Status WriteAll(int descriptor, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0) return LastSystemError();
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

// Those of the file that is replaced, or else those of any new file.
absl::StatusOr<mode_t> PermissionsFor(const std::string& target) {
  if (struct stat info{}; stat(target.c_str(), &info) == 0) {
    if (!S_ISREG(info.st_mode)) return absl::UnknownError("it is not a regular file");
    if (access(target.c_str(), W_OK) != 0) return LastSystemError();
    return info.st_mode & 0777;
  }
  if (errno != ENOENT) return LastSystemError();
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

bool IsReadablePath(const std::string& path) {
  struct stat info{};
  return path == "-" || (stat(path.c_str(), &info) == 0 && !S_ISDIR(info.st_mode));
}

absl::StatusOr<std::string> LoadText(const std::string& path) {
  absl::StatusOr<std::string> text = ParseFile(path, DecodeText);
  RETURN_IF_ERROR(OfFile(path, text.status()));
  return text;
}

absl::StatusOr<TensorFile> LoadTensors(const std::string& path) {
  absl::StatusOr<TensorFile> file = ParseFile(path, [&](absl::string_view bytes) {
    return ReadTensorFile(bytes, FormatOfPath(path).value_or(FileFormat::kJson));
  });
  RETURN_IF_ERROR(OfFile(path, file.status()));
  return file;
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Open(const std::string& path) {
  const std::optional<FileFormat> format = FormatOfPath(path);
  if (!format) {
    return UsageError("--out ", Quoted(path), " must end in .safetensors, .npz, .npy or .json");
  }
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) return FileError(path, error.message());
  const absl::StatusOr<mode_t> permissions = PermissionsFor(target);
  RETURN_IF_ERROR(OfFile(path, permissions.status()));

  std::unique_ptr<OutputFile> file(new OutputFile);
  file->path_ = path;
  file->format_ = *format;
  file->target_ = target;
  file->draft_ = target.parent_path() / ".gradwire-XXXXXX";
  unfinished_draft = file->draft_.c_str();
  for (const int signal_number : {SIGHUP, SIGINT, SIGTERM}) {
    // One that is ignored, as under nohup, stays so.
    if (std::signal(signal_number, RemoveDraftAndEnd) == SIG_IGN)
      std::signal(signal_number, SIG_IGN);
  }
  // Passing the limit on a file's size then fails the write, and not the program.
  std::signal(SIGXFSZ, SIG_IGN);
  file->descriptor_ = mkstemp(file->draft_.data());
  if (file->descriptor_ < 0) return OfFile(path, LastSystemError());
  // Some file systems have no permissions.
  fchmod(file->descriptor_, *permissions);
  return file;
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
    if (unfinished_draft != nullptr) unlink(draft_.c_str());
  }
  unfinished_draft = nullptr;
}

absl::Status OutputFile::Write(const NamedTensors& tensors) {
  const auto append = [&](absl::string_view bytes) { return WriteAll(descriptor_, bytes); };
  RETURN_IF_ERROR(OfFile(path_, WriteTensorFile(tensors, format_, append)));
  if (fsync(descriptor_) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) {
    return OfFile(path_, LastSystemError());
  }
  unfinished_draft = nullptr;
  return absl::OkStatus();
}

}  // namespace gradwire::client
