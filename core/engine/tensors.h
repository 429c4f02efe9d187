// The forms in which tensors enter and leave the engine.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/device/device.h"
#include "core/tensor/host_tensor.h"

namespace gradwire {

inline constexpr int kMaxNameBytes = 1024;

// Refuses a tensor's name that is empty or too long.
absl::Status CheckName(absl::string_view name);

// Refuses a list of variables to report in which one is empty or comes twice.
absl::Status CheckOutputNames(absl::Span<const absl::string_view> names);

// A view of a list of numbers.
template <typename Numbers>
absl::string_view BytesOf(const Numbers& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof numbers[0]};
}

// The caller's row-major bytes: as many as the type needs, at any alignment.
struct TensorView {
  TensorType type;
  absl::string_view bytes;
  BufferRef buffer;  // In place of the bytes, for a call's tensor that is on the device already.

  Argument argument() const { return buffer != nullptr ? Argument(buffer) : Argument(bytes); }
};

struct DeviceTensor {
  std::string name;
  TensorType type;
  BufferRef buffer;
};

struct FetchedTensor {
  std::string name;
  std::optional<HostTensor> tensor;  // Nothing for an absent gradient.
  std::optional<HostTensor> rows;    // Where `tensor` has only some rows: their numbers.
};

// The room that a caller has for fetched tensors, counted down before anything runs.
class ReplyBudget {
 public:
  // The most that one element takes in a reply, by dtype.
  using ElementBytes = std::array<uint8_t, kAllDTypes.size()>;

  ReplyBudget() = default;  // Unlimited.
  ReplyBudget(int64_t max_bytes, ElementBytes element_bytes)
      : max_bytes_(max_bytes), element_bytes_(element_bytes) {}

  void Spend(absl::string_view name, const TensorType& type);
  // For what has no elements: an absent gradient, or a handle with its description.
  void Spend(absl::string_view name);

  // kReplyTooLarge if more was spent than there is.
  absl::Status Check() const;

 private:
  void SpendBytes(int64_t size_bytes);

  int64_t max_bytes_ = std::numeric_limits<int64_t>::max();
  ElementBytes element_bytes_ = {};
  int64_t spent_bytes_ = 0;
};

}  // namespace gradwire
