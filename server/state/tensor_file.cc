#include "server/state/tensor_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "core/base/status.h"

namespace gradwire::server::state {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t kFileChunkBytes = int64_t{4} << 20;
constexpr int64_t kMaxHeaderBytes = int64_t{1} << 30;
constexpr int64_t kLengthBytes = sizeof(int64_t);
constexpr char kMetadataKey[] = "__metadata__";
constexpr char kDescriptionKey[] = "gradwire";

// In DType's order.
constexpr std::array<const char*, kAllDTypes.size()> kStoredDTypes = {"BOOL", "U8",   "I32", "I64",
                                                                      "F16",  "BF16", "F32", "F64"};

// Safetensors reserves one key. So that name, and each that only adds underscores before it, is
// stored with one more.
bool NeedsUnderscore(absl::string_view name) {
  return absl::EndsWith(name, kMetadataKey) &&
         name.substr(name.find_first_not_of('_')) == "metadata__";
}

absl::Status CopyToFile(const TensorView& tensor, Device& device, std::string& chunk, File& file) {
  const int64_t size_bytes = tensor.type.size_bytes();
  if (size_bytes > (tensor.buffer ? tensor.buffer->size_bytes() : std::ssize(tensor.bytes))) {
    return Failure(Reason::kServerFault, "a tensor is smaller than ", tensor.type.ToString());
  }
  if (tensor.buffer == nullptr) return file.Write(tensor.bytes);
  CallStats stats;
  for (int64_t offset = 0; offset < size_bytes; offset += kFileChunkBytes) {
    chunk.resize(std::min(kFileChunkBytes, size_bytes - offset));
    const ReadPiece piece = {tensor.buffer.get(), offset, absl::MakeSpan(chunk)};
    GW_RETURN_IF_ERROR(DeviceFailure(device.Read({piece}, stats)));
    GW_RETURN_IF_ERROR(file.Write(chunk));
  }
  return absl::OkStatus();
}

absl::StatusOr<BufferRef> CopyToDevice(File& file, int64_t size_bytes, std::string& chunk,
                                       Device& device) {
  CallStats stats;
  const auto buffers = device.Allocate({size_bytes}, stats);
  if (!buffers.ok()) return DeviceFailure(buffers.status());
  for (int64_t offset = 0; offset < size_bytes; offset += kFileChunkBytes) {
    chunk.resize(std::min(kFileChunkBytes, size_bytes - offset));
    GW_RETURN_IF_ERROR(file.Read(absl::MakeSpan(chunk)));
    const WrittenPiece piece = {buffers->front().get(), offset, chunk};
    GW_RETURN_IF_ERROR(DeviceFailure(device.Write({piece}, stats)));
  }
  return buffers->front();
}

// Of the file's next bytes.
absl::StatusOr<std::string> ReadChecksum(File& file, int64_t size_bytes, std::string& chunk) {
  Checksum checksum;
  for (int64_t offset = 0; offset < size_bytes; offset += kFileChunkBytes) {
    chunk.resize(std::min(kFileChunkBytes, size_bytes - offset));
    GW_RETURN_IF_ERROR(file.Read(absl::MakeSpan(chunk)));
    checksum.Add(chunk);
  }
  return checksum.Finish();
}

struct PlacedTensor {
  int64_t begin = 0;
  int64_t end = 0;
  std::string name;
  TensorType type;
};

// In the order of their bytes, which must fill `data_bytes`.
absl::StatusOr<std::vector<PlacedTensor>> PlaceTensors(const Json& header, int64_t data_bytes) {
  std::vector<PlacedTensor> placed;
  for (const auto& [key, entry] : header.get_ref<const Json::object_t&>()) {
    if (key == kMetadataKey) continue;
    GW_ASSIGN_OR_RETURN(TensorType type, DecodeType(entry));
    const Json& offsets = entry.at("data_offsets");
    placed.push_back({offsets.at(0).get<int64_t>(), offsets.at(1).get<int64_t>(),
                      key.substr(NeedsUnderscore(key) ? 1 : 0), std::move(type)});
  }
  absl::c_sort(placed, [](const PlacedTensor& a, const PlacedTensor& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  int64_t end = 0;
  for (const PlacedTensor& tensor : placed) {
    if (tensor.begin != end || tensor.end != end + tensor.type.size_bytes() ||
        tensor.end > data_bytes) {
      return Damaged("the tensor ", Quote(tensor.name), " is out of place");
    }
    end = tensor.end;
  }
  if (end != data_bytes) return Damaged("it has more bytes than its tensors");
  return placed;
}

}  // namespace

Json EncodeType(const TensorType& type) {
  return {{"dtype", kStoredDTypes[static_cast<int>(type.dtype)]},
          {"shape", std::vector<int64_t>(type.shape.begin(), type.shape.end())}};
}

absl::StatusOr<TensorType> DecodeType(const Json& encoded) {
  const auto name = encoded.at("dtype").get<std::string>();
  const auto sizes = encoded.at("shape").get<std::vector<int64_t>>();
  const auto* found = absl::c_find(kStoredDTypes, name);
  if (found == kStoredDTypes.end()) return Damaged("it has the unknown dtype ", Quote(name));
  TensorType type = {kAllDTypes[found - kStoredDTypes.begin()], Shape(sizes.begin(), sizes.end())};
  if (!ValidateShape(type.shape).ok()) return Damaged("it has an impossible shape");
  return type;
}

absl::StatusOr<StoredFile> WriteTensorFile(const Path& path, const Json& description,
                                           const TensorViews& tensors, Device& device) {
  // The widest elements come first, so that a reader that maps the file finds all aligned.
  std::vector<const TensorViews::value_type*> ordered;
  for (const auto& named : tensors) ordered.push_back(&named);
  absl::c_stable_sort(ordered, [](const auto* a, const auto* b) {
    return SizeBytes(a->second.type.dtype) > SizeBytes(b->second.type.dtype);
  });

  Json table;
  table[kMetadataKey][kDescriptionKey] = description.dump();
  int64_t offset = 0;
  for (const auto* named : ordered) {
    const auto& [name, tensor] = *named;
    Json& entry = table[NeedsUnderscore(name) ? "_" + name : name] = EncodeType(tensor.type);
    entry["data_offsets"] = std::array{offset, offset + tensor.type.size_bytes()};
    offset += tensor.type.size_bytes();
  }
  std::string header = table.dump();
  header.append(-header.size() % kLengthBytes, ' ');
  const std::array<int64_t, 1> length = {std::ssize(header)};
  if (length[0] > kMaxHeaderBytes) {
    return Failure(Reason::kLimitExceeded, "the names and shapes of one object take more than ",
                   kMaxHeaderBytes, " bytes");
  }

  GW_ASSIGN_OR_RETURN(File file, File::Create(path));
  GW_RETURN_IF_ERROR(file.Write(BytesOf(length)));
  GW_RETURN_IF_ERROR(file.Write(header));
  std::string chunk;
  for (const auto* named : ordered) {
    GW_RETURN_IF_ERROR(CopyToFile(named->second, device, chunk, file));
  }
  GW_RETURN_IF_ERROR(file.Sync());
  return file.Summary();
}

absl::StatusOr<TensorFile> ReadTensorFile(const Path& folder, const StoredFile& expected,
                                          absl::FunctionRef<bool(absl::string_view)> stays_on_host,
                                          Device& device, LoadedBuffers& buffers) {
  GW_ASSIGN_OR_RETURN(File file, File::Open(folder / expected.name));
  const int64_t size_bytes = SizeOfFile(folder / expected.name).value_or(0);
  if (size_bytes != expected.size_bytes) {
    return Damaged("it has ", size_bytes, " bytes, but was saved with ", expected.size_bytes);
  }
  int64_t header_bytes = 0;
  GW_RETURN_IF_ERROR(file.Read({reinterpret_cast<char*>(&header_bytes), kLengthBytes}));
  if (header_bytes < 0 || header_bytes > std::min(kMaxHeaderBytes, size_bytes - kLengthBytes)) {
    return Damaged("its header has an impossible length");
  }
  GW_ASSIGN_OR_RETURN(const std::string text, file.Read(header_bytes));
  const Json header = Json::parse(text);
  GW_ASSIGN_OR_RETURN(const std::vector<PlacedTensor> placed,
                      PlaceTensors(header, size_bytes - kLengthBytes - header_bytes));

  // The same file, read a tensor ahead.
  GW_ASSIGN_OR_RETURN(File scout, File::Open(folder / expected.name));
  std::string chunk;
  GW_RETURN_IF_ERROR(ReadChecksum(scout, kLengthBytes + header_bytes, chunk).status());
  TensorFile contents;
  for (const PlacedTensor& next : placed) {
    LoadedTensor& tensor = contents.tensors[next.name] = {.type = next.type};
    const int64_t bytes = next.type.size_bytes();
    GW_ASSIGN_OR_RETURN(const std::string checksum, ReadChecksum(scout, bytes, chunk));
    if (stays_on_host(next.name)) {
      GW_ASSIGN_OR_RETURN(tensor.bytes, file.Read(bytes));
    } else if (tensor.buffer = buffers[checksum].lock();
               tensor.buffer && tensor.buffer->size_bytes() == bytes) {
      GW_RETURN_IF_ERROR(ReadChecksum(file, bytes, chunk).status());
    } else {
      GW_ASSIGN_OR_RETURN(tensor.buffer, CopyToDevice(file, bytes, chunk, device));
      buffers[checksum] = tensor.buffer;
    }
  }
  if (file.Summary() != expected || scout.Summary() != expected)
    return Damaged("its checksum is wrong");
  contents.description =
      Json::parse(header.at(kMetadataKey).at(kDescriptionKey).get<std::string>());
  return contents;
}

}  // namespace gradwire::server::state
