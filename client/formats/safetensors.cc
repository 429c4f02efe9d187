#include "client/formats/safetensors.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/status.h"
#include "client/formats/json_events.h"
#include "client/formats/json_writer.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

constexpr char kMetadataKey[] = "__metadata__";
// The format's own limit.
constexpr uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;

struct HeaderEntry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<Shape> shape;
  std::optional<std::vector<int64_t>> offsets;
};

// Collects the entries of {"NAME": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}.
class SafetensorsHeader {
 public:
  absl::Status Take(const JsonEvent& event) {
    if (event.kind == JsonEvent::kObjectEnd || event.kind == JsonEvent::kListEnd) {
      --depth_;
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(event.kind == JsonEvent::kKey ? TakeKey(event.text) : TakeValue(event));
    if (event.kind == JsonEvent::kObject || event.kind == JsonEvent::kList) ++depth_;
    return absl::OkStatus();
  }

  const std::vector<HeaderEntry>& entries() const { return entries_; }

 private:
  absl::Status TakeKey(absl::string_view key) {
    if (depth_ == 2) field_ = std::string(key);
    if (depth_ != 1) return absl::OkStatus();
    if (!names_.emplace(key).second) return Malformed("the name ", Quoted(key), " comes twice");
    if (key.empty()) return Malformed("a tensor has an empty name");
    in_metadata_ = key == kMetadataKey;
    if (!in_metadata_) entries_.push_back({.name = std::string(key)});
    return absl::OkStatus();
  }

  absl::Status TakeValue(const JsonEvent& event) {
    if (in_metadata_) return absl::OkStatus();
    if (depth_ < 2) {
      if (event.kind == JsonEvent::kObject) return absl::OkStatus();
      return Malformed("expected an object with an object for each tensor");
    }
    HeaderEntry& entry = entries_.back();
    if (field_ == "dtype") {
      if (event.kind != JsonEvent::kString || entry.dtype) return WrongField("one string");
      entry.dtype = std::string(event.text);
    } else if (field_ == "shape" || field_ == "data_offsets") {
      auto& list = field_ == "shape" ? entry.shape : entry.offsets;
      if (depth_ == 2 && event.kind == JsonEvent::kList && !list) {
        list.emplace();
      } else if (depth_ == 3 && event.kind == JsonEvent::kInteger && event.integer >= 0) {
        list->push_back(event.integer);
      } else {
        return WrongField("one list of whole numbers, none negative");
      }
    }
    return absl::OkStatus();
  }

  absl::Status WrongField(const char* expected) const {
    return Malformed("the ", field_, " of ", Quoted(entries_.back().name), " must be ", expected);
  }

  int depth_ = 0;
  bool in_metadata_ = false;
  std::string field_;
  std::set<std::string> names_;
  std::vector<HeaderEntry> entries_;
};

// The tensors must fill the data, so that a small file cannot unfold into many copies of itself.
absl::Status CheckOffsets(const std::vector<HeaderEntry>& entries, int64_t data_bytes) {
  std::vector<const HeaderEntry*> sorted;
  for (const HeaderEntry& entry : entries) {
    if (!entry.dtype || !entry.shape || !entry.offsets || entry.offsets->size() != 2 ||
        entry.offsets->front() > entry.offsets->back()) {
      return Malformed(Quoted(entry.name),
                       " needs a dtype, a shape and two ascending data_offsets");
    }
    sorted.push_back(&entry);
  }
  std::sort(sorted.begin(), sorted.end(),
            [](const HeaderEntry* a, const HeaderEntry* b) { return *a->offsets < *b->offsets; });
  int64_t end = 0;
  for (const HeaderEntry* entry : sorted) {
    if (entry->offsets->front() != end) {
      return Malformed("the data of ", Quoted(entry->name), " starts at ", entry->offsets->front(),
                       ", but that before it ends at ", end);
    }
    end = entry->offsets->back();
  }
  if (end == data_bytes) return absl::OkStatus();
  return Malformed(end > data_bytes ? "the file is cut short" : "the file is too long",
                   ": its header lists ", end, " bytes of data, but there are ", data_bytes);
}

absl::StatusOr<Tensor> DecodeEntry(const HeaderEntry& entry, absl::string_view data) {
  const StoredType* type = FindSafetensorsType(*entry.dtype);
  if (type == nullptr) return Malformed("the dtype ", Quoted(*entry.dtype), " is not supported");
  const int64_t start = entry.offsets->front();
  return DecodeElements({type, *entry.shape}, data.substr(start, entry.offsets->back() - start));
}

}  // namespace

absl::StatusOr<NamedTensors> ReadSafetensors(absl::string_view bytes) {
  uint64_t header_bytes = 0;
  if (bytes.size() < sizeof(header_bytes)) {
    return Malformed("the file is cut short: it has only ", bytes.size(), " bytes");
  }
  std::memcpy(&header_bytes, &bytes[0], sizeof(header_bytes));
  bytes.remove_prefix(sizeof(header_bytes));
  if (header_bytes > kMaxSafetensorsHeaderBytes) {
    return Malformed("this is not a safetensors file: it doesn't begin with a header's size");
  }
  if (header_bytes > bytes.size()) {
    return Malformed("the file is cut short: its header needs ", header_bytes,
                     " bytes, but there are ", bytes.size());
  }
  SafetensorsHeader header;
  RETURN_IF_ERROR(
      At("in the header", VisitJson(bytes.substr(0, header_bytes),
                                    [&](const JsonEvent& event) { return header.Take(event); })));
  bytes.remove_prefix(header_bytes);
  RETURN_IF_ERROR(CheckOffsets(header.entries(), std::ssize(bytes)));
  NamedTensors tensors;
  for (const HeaderEntry& entry : header.entries()) {
    ASSIGN_OR_RETURN(Tensor tensor, At(Quoted(entry.name), DecodeEntry(entry, bytes)));
    tensors.emplace_back(entry.name, std::move(tensor));
  }
  return tensors;
}

absl::Status WriteSafetensors(const NamedTensors& tensors, ByteSink write) {
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return ElementBytes(tensors[a].second.dtype()) > ElementBytes(tensors[b].second.dtype());
  });
  Json::Fields entries(tensors.size());
  int64_t end = 0;
  for (const size_t i : order) {
    const auto& [name, tensor] = tensors[i];
    if (name == kMetadataKey) return Malformed("safetensors reserves the name ", Quoted(name));
    const int64_t start = std::exchange(end, end + std::ssize(tensor.bytes()));
    entries[i] = {name, Json::Object({{"dtype", StoredTypeOf(tensor.dtype()).safetensors_name},
                                      {"shape", tensor.shape()},
                                      {"data_offsets", std::vector{start, end}}})};
  }
  std::string header = Json::Object(entries).text();
  header.append(-header.size() % sizeof(uint64_t), ' ');
  const uint64_t header_bytes = header.size();
  RETURN_IF_ERROR(write({reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes)}));
  RETURN_IF_ERROR(write(header));
  for (const size_t i : order) RETURN_IF_ERROR(write(tensors[i].second.bytes()));
  return absl::OkStatus();
}

}  // namespace gradwire::client
