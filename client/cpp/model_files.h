// The files of an ONNX model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace gradwire::client {

// Bytes of a regular file. The path has no links in it.
struct FileRange {
  std::filesystem::path path;
  int64_t offset_bytes = 0;
  int64_t size_bytes = 0;
};

// Failures have the reason INVALID_MODEL.
class ModelFiles {
 public:
  static absl::StatusOr<ModelFiles> At(const std::string& path);

  const FileRange& model() const { return model_; }

  // The model, through the server, chooses `location`, so this refuses whatever lies outside the
  // model's own files.
  absl::StatusOr<FileRange> External(const std::string& location, int64_t offset_bytes,
                                     int64_t size_bytes) const;

 private:
  FileRange model_;
  std::filesystem::path folder_;
};

// Passes on the bytes in chunks, until `take` returns false.
absl::Status ReadChunks(const FileRange& range, absl::FunctionRef<bool(absl::string_view)> take);

}  // namespace gradwire::client
