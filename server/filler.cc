#include "server/filler.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {

Filler::Filler(std::vector<DeviceTensor> tensors, Device& device, CallStats& stats)
    : tensors_(std::move(tensors)), device_(device), stats_(stats) {
  SkipFullTensors();
}

absl::Status Filler::StartStoring() {
  std::vector<int64_t> sizes_bytes;
  sizes_bytes.reserve(tensors_.size());
  for (const DeviceTensor& tensor : tensors_) sizes_bytes.push_back(tensor.type.size_bytes());
  auto buffers = device_.Allocate(sizes_bytes, stats_);
  if (!buffers.ok()) return DeviceFailure(buffers.status());
  buffers_ = *std::move(buffers);
  for (size_t i = 0; i < tensors_.size(); ++i) tensors_[i].buffer = buffers_[i];
  storing_ = true;
  return absl::OkStatus();
}

absl::Status Filler::Add(absl::string_view chunk) {
  std::vector<WrittenPiece> pieces;
  while (!chunk.empty()) {
    if (next_ == tensors_.size()) {
      return Failure(Reason::kInvalidTensor, "the upload has more bytes than its tensors need");
    }
    const TensorType& type = tensors_[next_].type;
    const absl::string_view bytes = chunk.substr(0, type.size_bytes() - offset_);
    if (type.dtype == DType::kBool) GW_RETURN_IF_ERROR(CheckBools(bytes));
    if (storing_) pieces.push_back({buffers_[next_].get(), offset_, bytes});
    chunk.remove_prefix(bytes.size());
    offset_ += std::ssize(bytes);
    SkipFullTensors();
  }
  return pieces.empty() ? absl::OkStatus() : DeviceFailure(device_.Write(pieces, stats_));
}

absl::Status Filler::CheckFull() const {
  if (next_ == tensors_.size()) return absl::OkStatus();
  return Failure(Reason::kInvalidTensor, "the upload ended after ", offset_, " of the ",
                 tensors_[next_].type.size_bytes(), " bytes of ", Quote(tensors_[next_].name));
}

void Filler::SkipFullTensors() {
  while (next_ < tensors_.size() && offset_ == tensors_[next_].type.size_bytes()) {
    ++next_;
    offset_ = 0;
  }
}

absl::Status Filler::CheckBools(absl::string_view bytes) const {
  const auto* bad = absl::c_find_if(bytes, [](char byte) { return (byte & ~1) != 0; });
  if (bad == bytes.end()) return absl::OkStatus();
  return Failure(Reason::kInvalidTensor, "tensor ", Quote(tensors_[next_].name),
                 ": a bool must be 0 or 1, but byte ", offset_ + (bad - bytes.begin()), " is ",
                 static_cast<int>(static_cast<uint8_t>(*bad)));
}

}  // namespace gradwire::server
