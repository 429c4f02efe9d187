#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/connection.h"
#include "client/cpp/fresh_memory.h"
#include "client/cpp/reference.h"
#include "client/cpp/transfer.h"
#include "client/cpp/wire.h"
#include "gradwire/client.h"
#include "gradwire/v1/transfer.pb.h"

namespace gradwire::client {
namespace {

// The elements of one tensor, as they arrive.
class Part {
 public:
  Part(Dtype dtype, Shape shape, const Destination* destination)
      : dtype_(dtype), shape_(std::move(shape)), destination_(destination) {}

  size_t size_bytes() const { return size_bytes_; }
  bool full() const { return filled_bytes_ == size_bytes_; }

  // Returns the memory that is new.
  absl::Span<char> Reserve() {
    if (destination_ != nullptr) return {};
    bytes_.reserve(size_bytes_);
    return {bytes_.data(), bytes_.capacity()};
  }

  // Returns how many of them it needed.
  size_t Append(absl::string_view more) {
    more = more.substr(0, size_bytes_ - filled_bytes_);
    if (destination_ == nullptr) {
      bytes_.append(more.data(), more.size());
    } else {
      std::copy(more.begin(), more.end(), destination_->bytes.begin() + filled_bytes_);
    }
    filled_bytes_ += more.size();
    return more.size();
  }

  Tensor TakeTensor() { return {dtype_, std::move(shape_), std::move(bytes_)}; }

 private:
  Dtype dtype_;
  Shape shape_;
  size_t size_bytes_ = SizeBytes(dtype_, shape_);
  const Destination* destination_;  // Null where it keeps the elements itself.
  std::string bytes_;
  size_t filled_bytes_ = 0;
};

absl::StatusOr<const Destination*> FindDestination(const v1::TensorHeader& header,
                                                   const Destinations& destinations) {
  const auto refusal = [&](const auto&... cause) {
    return Failure(absl::StatusCode::kInvalidArgument,
                   absl::StrCat("'", absl::CEscape(header.name()), "' ", cause...),
                   "INVALID_TENSOR");
  };
  const auto found = destinations.find(header.name());
  if (found == destinations.end())
    return refusal("has no destination: each needs its own name, not a pattern");
  const Destination& destination = found->second;
  const auto dtype = static_cast<Dtype>(header.dtype());
  const size_t size_bytes = SizeBytes(dtype, {header.shape().begin(), header.shape().end()});
  if (destination.dtype == dtype && destination.bytes.size() == size_bytes) return &destination;
  return refusal("is ", DtypeName(dtype), "[", absl::StrJoin(header.shape(), ", "), "], in ",
                 size_bytes, " bytes, but its destination has ", destination.bytes.size(),
                 " bytes of ", DtypeName(destination.dtype));
}

absl::Status BytesDoNotMatch() {
  return absl::DataLossError("the downloaded bytes don't match their tensors");
}

// Puts the messages of one download together, in `destinations` unless that is null.
class Assembly final : public DownloadReceiver {
 public:
  Assembly(const Connection& connection, const Destinations* destinations)
      : connection_(connection), destinations_(destinations) {}

  void ReceiveHeader(const v1::DownloadHeader& header) override {
    headers_.insert(headers_.end(), header.tensors().begin(), header.tensors().end());
  }

  absl::Status ReceiveChunk(absl::Span<const absl::string_view> pieces) override {
    RETURN_IF_ERROR(PrepareOnce());
    for (absl::string_view rest : pieces) {
      progress_.done_bytes += std::ssize(rest);
      while (!rest.empty()) {
        if (next_ == parts_.size()) return BytesDoNotMatch();
        rest.remove_prefix(parts_[next_].Append(rest));
        if (parts_[next_].full()) ++next_;
      }
    }
    connection_.Report(progress_);
    return absl::OkStatus();
  }

  // A tensor that went to a destination has no bytes here.
  absl::StatusOr<GradientEntries> Finish() && {
    RETURN_IF_ERROR(PrepareOnce());
    if (prepared_headers_ != headers_.size() ||
        !std::all_of(parts_.begin(), parts_.end(), std::mem_fn(&Part::full))) {
      return BytesDoNotMatch();
    }
    preparation_ = {};
    GradientEntries entries;
    auto part = parts_.begin();
    const auto take = [&] { return (part++)->TakeTensor(); };
    for (const v1::TensorHeader& header : headers_) {
      auto& entry = entries[header.name()];
      if (header.absent()) continue;
      if (header.has_row_count()) {
        entry = SparseRows{.rows = take(), .values = take()};
      } else {
        entry = take();
      }
    }
    return entries;
  }

 private:
  absl::Status PrepareOnce() {
    if (prepared_headers_) return absl::OkStatus();
    prepared_headers_ = headers_.size();
    for (const v1::TensorHeader& header : headers_) RETURN_IF_ERROR(AddPartsOf(header));
    if (destinations_ != nullptr && destinations_->size() != headers_.size()) {
      return Failure(absl::StatusCode::kInvalidArgument,
                     "a destination needs a tensor's own name, not a pattern", "INVALID_TENSOR");
    }
    std::vector<absl::Span<char>> blocks;
    blocks.reserve(parts_.size());
    for (Part& part : parts_) {
      progress_.total_bytes += static_cast<int64_t>(part.size_bytes());
      blocks.push_back(part.Reserve());
    }
    preparation_ = PrepareForFilling(std::move(blocks));
    return absl::OkStatus();
  }

  absl::Status AddPartsOf(const v1::TensorHeader& header) {
    const Destination* destination = nullptr;
    if (destinations_ != nullptr) {
      if (header.has_row_count()) return BytesDoNotMatch();
      ASSIGN_OR_RETURN(destination, FindDestination(header, *destinations_));
    }
    if (header.absent()) return absl::OkStatus();
    Shape shape(header.shape().begin(), header.shape().end());
    if (header.has_row_count()) {
      parts_.emplace_back(Dtype::kInt64, Shape{header.row_count()}, nullptr);
      if (!shape.empty()) shape.front() = header.row_count();
    }
    parts_.emplace_back(static_cast<Dtype>(header.dtype()), std::move(shape), destination);
    return absl::OkStatus();
  }

  const Connection& connection_;
  const Destinations* destinations_;
  std::vector<v1::TensorHeader> headers_;
  std::optional<size_t> prepared_headers_;
  std::vector<Part> parts_;
  Progress progress_;
  size_t next_ = 0;
  std::jthread preparation_;  // Of the parts' memory, so it ends before they do.
};

absl::StatusOr<GradientEntries> Assemble(const Set& set, const Names& names, bool sparse,
                                         const Destinations* destinations) {
  v1::DownloadRequest request;
  request.set_set(set.id());
  Encode(names, *request.mutable_names());
  request.set_sparse(sparse);

  Connection& connection = ConnectionOf(set);
  std::optional<Assembly> assembly;
  RETURN_IF_ERROR(connection.Send(request, Effect::kReads, [&](absl::Time deadline) {
    return connection.channel().Download(request, assembly.emplace(connection, destinations),
                                         deadline);
  }));
  return std::move(assembly.value()).Finish();
}

}  // namespace

absl::StatusOr<GradientEntries> Download(const Set& set, const Names& names, bool sparse) {
  return Assemble(set, names, sparse, /*destinations=*/nullptr);
}

absl::StatusOr<Names> DownloadInto(const Set& set, const Destinations& destinations) {
  if (destinations.empty()) return Names();  // No names would ask for all.
  Names names;
  for (const auto& [name, destination] : destinations) names.push_back(name);
  ASSIGN_OR_RETURN(const GradientEntries entries,
                   Assemble(set, names, /*sparse=*/false, &destinations));
  std::erase_if(names, [&](const std::string& name) {
    const auto found = entries.find(name);
    return found != entries.end() && std::holds_alternative<Tensor>(found->second);
  });
  return names;
}

}  // namespace gradwire::client
