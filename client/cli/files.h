// The command's contact with the disk. Each failure names its file.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/tensor_file.h"

namespace gradwire::client {

// Whether `path` is "-", for standard input, or names anything but a folder.
bool IsReadablePath(const std::string& path);

absl::StatusOr<std::string> LoadText(const std::string& path);
absl::StatusOr<TensorFile> LoadTensors(const std::string& path);

// A file that appears whole or not at all, even if a signal ends the program. It is opened ahead,
// so that a wrong path is found before any work is done. There may be only one at a time.
class OutputFile {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Open(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Call it at most once.
  absl::Status Write(const NamedTensors& tensors);

 private:
  OutputFile() = default;

  std::string path_;
  FileFormat format_ = FileFormat::kSafetensors;
  // Where any link at `path_` leads.
  std::string target_;
  std::string draft_;
  int descriptor_ = -1;
};

}  // namespace gradwire::client
