#include "client/formats/tensor_file.h"

#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "client/cpp/status.h"
#include "client/formats/json_tensors.h"
#include "client/formats/json_writer.h"
#include "client/formats/npy.h"
#include "client/formats/npz.h"
#include "client/formats/safetensors.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

absl::StatusOr<FileFormat> RecognizeFormat(absl::string_view bytes, FileFormat expected) {
  if (bytes.empty()) return Malformed("the file is empty");
  // First, since the low bytes of its header's size can be anything.
  if (bytes.size() > 8 && bytes.substr(4, 5) == absl::string_view("\0\0\0\0{", 5)) {
    return FileFormat::kSafetensors;
  }
  if (absl::StartsWith(bytes, kNpyMagic)) return FileFormat::kNpy;
  if (absl::StartsWith(bytes, "PK\3\4") || absl::StartsWith(bytes, "PK\5\6")) {
    return FileFormat::kNpz;
  }
  if (bytes.size() > 8 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) {
    return Malformed(
        "it is a pickle, and those are never loaded: save the tensors with safetensors");
  }
  if (absl::StartsWith(bytes, "version https://git-lfs")) {
    return Malformed("it is a Git LFS pointer, not the data: run `git lfs pull`");
  }
  return expected;
}

absl::StatusOr<NamedTensors> ReadAs(absl::string_view bytes, FileFormat format) {
  switch (format) {
    case FileFormat::kSafetensors: return ReadSafetensors(bytes);
    case FileFormat::kNpz: return ReadNpz(bytes);
    case FileFormat::kNpy: {
      ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(bytes));
      return NamedTensors{{"", std::move(tensor)}};
    }
    case FileFormat::kJson: break;
  }
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  return ReadJsonTensors(text);
}

}  // namespace

std::optional<FileFormat> FormatOfPath(absl::string_view path) {
  if (absl::EndsWithIgnoreCase(path, ".safetensors")) return FileFormat::kSafetensors;
  if (absl::EndsWithIgnoreCase(path, ".npy")) return FileFormat::kNpy;
  if (absl::EndsWithIgnoreCase(path, ".npz")) return FileFormat::kNpz;
  if (absl::EndsWithIgnoreCase(path, ".json")) return FileFormat::kJson;
  return std::nullopt;
}

absl::StatusOr<TensorFile> ReadTensorFile(absl::string_view bytes, FileFormat expected) {
  ASSIGN_OR_RETURN(const FileFormat format, RecognizeFormat(bytes, expected));
  ASSIGN_OR_RETURN(NamedTensors tensors, ReadAs(bytes, format));
  return TensorFile{format, std::move(tensors)};
}

absl::Status WriteTensorFile(const NamedTensors& tensors, FileFormat format, ByteSink write) {
  switch (format) {
    case FileFormat::kSafetensors: return WriteSafetensors(tensors, write);
    case FileFormat::kNpz: return WriteNpz(tensors, write);
    case FileFormat::kJson: return write(Json::ObjectOf(tensors).text() + "\n");
    case FileFormat::kNpy: break;
  }
  if (tensors.size() == 1) return WriteNpy(tensors.front().second, write);
  return Malformed("a .npy file holds one tensor, but there are ", tensors.size(),
                   ": write .npz or .safetensors");
}

}  // namespace gradwire::client
