#include "client/formats/npz.h"

#include <zip.h>

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cpp/status.h"
#include "client/formats/npy.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

constexpr size_t kZipBlockBytes = size_t{64} << 10;

using ZipArchive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using ZipMember = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;
using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

ZipSource SourceOver(absl::string_view bytes) {
  return {zip_source_buffer_create(bytes.data(), bytes.size(), /*freep=*/0, nullptr),
          zip_source_free};
}

absl::StatusOr<ZipArchive> OpenArchive(const ZipSource& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  ZipArchive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive == nullptr) return Malformed("the archive is cut short or damaged (", cause, ")");
  // The archive has taken over one reference.
  zip_source_keep(source.get());
  return archive;
}

// Memory follows the bytes that really come, whatever size the archive claims.
absl::StatusOr<Tensor> ReadMember(zip_t* archive, zip_uint64_t index) {
  const ZipMember member(zip_fopen_index(archive, index, 0), zip_fclose);
  if (member == nullptr) return Malformed("cannot unpack it (", zip_strerror(archive), ")");
  std::string bytes;
  std::string block(kZipBlockBytes, '\0');
  while (const zip_int64_t count = zip_fread(member.get(), block.data(), block.size())) {
    if (count < 0) return Malformed("it is damaged (", zip_file_strerror(member.get()), ")");
    bytes.append(block, 0, count);
  }
  return ReadNpy(bytes);
}

absl::Status AddMember(zip_t* archive, const std::string& name, const std::string& bytes) {
  if (absl::StrContains(name, '\0')) return Malformed("a .npz cannot hold the name ", Quoted(name));
  zip_source_t* source = SourceOver(bytes).release();
  const zip_int64_t index =
      zip_file_add(archive, (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) < 0) {
    return Malformed("cannot pack ", Quoted(name), " (", zip_strerror(archive), ")");
  }
  return absl::OkStatus();
}

absl::Status CopySource(const ZipSource& source, ByteSink write) {
  absl::Status failed = absl::InternalError("cannot read back the archive");
  if (zip_source_open(source.get()) < 0) return failed;
  std::string block(kZipBlockBytes, '\0');
  while (const zip_int64_t count = zip_source_read(source.get(), block.data(), block.size())) {
    if (count < 0) return failed;
    RETURN_IF_ERROR(write(absl::string_view(block).substr(0, count)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NamedTensors> ReadNpz(absl::string_view bytes) {
  // libzip takes this for an empty archive.
  if (bytes.empty()) return Malformed("the file is empty");
  ASSIGN_OR_RETURN(const ZipArchive archive, OpenArchive(SourceOver(bytes), ZIP_RDONLY));
  NamedTensors tensors;
  std::set<absl::string_view> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* path = zip_get_name(archive.get(), i, 0);
    if (path == nullptr) return Malformed("the name of a member is damaged");
    absl::string_view name = path;
    // Archiving tools add these.
    if (absl::EndsWith(name, "/") || absl::StartsWith(name, "__MACOSX/")) continue;
    if (absl::EndsWith(name, ".pkl")) {
      return Malformed("it holds a pickle, as torch.save writes, and those are never loaded: ",
                       "save the tensors with safetensors");
    }
    absl::ConsumeSuffix(&name, ".npy");
    if (name.empty()) return Malformed("a tensor has an empty name");
    if (!names.insert(name).second) return Malformed("the name ", Quoted(name), " comes twice");
    ASSIGN_OR_RETURN(Tensor tensor, At(Quoted(path), ReadMember(archive.get(), i)));
    tensors.emplace_back(name, std::move(tensor));
  }
  return tensors;
}

absl::Status WriteNpz(const NamedTensors& tensors, ByteSink write) {
  if (tensors.empty()) {
    // libzip writes no archive without members. This is the record that ends one.
    constexpr size_t kEndRecordBytes = 22;
    std::string record = "PK\5\6";
    record.resize(kEndRecordBytes);
    return write(record);
  }
  // They are read when the archive is closed, and a deque doesn't move them.
  std::deque<std::string> members;
  const ZipSource packed = SourceOver({});
  ASSIGN_OR_RETURN(ZipArchive archive, OpenArchive(packed, ZIP_TRUNCATE));
  for (const auto& [name, tensor] : tensors) {
    std::string& member = members.emplace_back();
    RETURN_IF_ERROR(WriteNpy(tensor, [&](absl::string_view bytes) {
      absl::StrAppend(&member, bytes);
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(AddMember(archive.get(), name, member));
  }
  if (zip_close(archive.get()) < 0) return absl::InternalError(zip_strerror(archive.get()));
  // Closing has freed it.
  std::ignore = archive.release();
  return CopySource(packed, write);
}

}  // namespace gradwire::client
