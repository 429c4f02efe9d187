// Tensors as a client sends and receives them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace gradwire::client {

// Numbered as in the protocol.
enum class Dtype { kBool = 1, kUint8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64 };

// Such as "float32".
absl::string_view DtypeName(Dtype dtype);
size_t ElementBytes(Dtype dtype);

template <typename T>
constexpr Dtype DtypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return Dtype::kBool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return Dtype::kUint8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return Dtype::kInt32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return Dtype::kInt64;
  } else if constexpr (std::is_same_v<T, float>) {
    return Dtype::kFloat32;
  } else {
    static_assert(std::is_same_v<T, double>, "no dtype has this C++ type");
    return Dtype::kFloat64;
  }
}

using Shape = std::vector<int64_t>;

// A dense row-major tensor in host memory. Immutable, and copies share their elements. The call
// that sends them checks that they match the shape.
class Tensor {
 public:
  // `bytes` holds little-endian elements. This is the way to make a 16-bit tensor.
  Tensor(Dtype dtype, Shape shape, std::string bytes)
      : dtype_(dtype),
        shape_(std::move(shape)),
        bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

  // Tensor::Of<float>({2, 2}, {1, 2, 3, 4}). The shape {} is a scalar's.
  template <typename T>
  static Tensor Of(Shape shape, absl::Span<const T> values) {
    const auto* first = reinterpret_cast<const char*>(values.data());
    return {DtypeOf<T>(), std::move(shape), std::string(first, first + values.size() * sizeof(T))};
  }

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  absl::string_view bytes() const { return *bytes_; }

  // A copy of the elements. INVALID_ARGUMENT unless T is their type.
  template <typename T>
  absl::StatusOr<std::vector<T>> ToVector() const {
    if (dtype_ != DtypeOf<T>()) return WrongDtypeError(DtypeOf<T>());
    const auto* first = reinterpret_cast<const T*>(bytes_->data());
    const size_t count = bytes_->size() / sizeof(T);
    return std::vector<T>(first, first + count);
  }

 private:
  absl::Status WrongDtypeError(Dtype wanted) const;

  Dtype dtype_;
  Shape shape_;
  std::shared_ptr<const std::string> bytes_;
};

// Tensors in an order that matters.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
using TensorMap = std::map<std::string, Tensor>;
// No value means absent, which differs from zero.
using GradientMap = std::map<std::string, std::optional<Tensor>>;

// A gradient that is zero outside some of its parameter's rows.
struct SparseRows {
  // An integer vector: which row each of `values`' rows is. Repeated ones add up.
  Tensor rows;
  Tensor values;
};

// As GradientMap, but an entry may be sparse. std::monostate means absent.
using GradientEntries = std::map<std::string, std::variant<std::monostate, Tensor, SparseRows>>;

// Memory of the caller's that receives one tensor's elements, row-major.
struct Destination {
  template <typename T>
  Destination(absl::Span<T> elements)
      : Destination(DtypeOf<T>(), elements.data(), elements.size() * sizeof(T)) {}
  // This is the way to receive a 16-bit tensor.
  Destination(Dtype element_type, void* start, size_t size_bytes)
      : dtype(element_type), bytes(static_cast<char*>(start), size_bytes) {}

  Dtype dtype;
  absl::Span<char> bytes;
};

using Destinations = std::map<std::string, Destination>;

// Names of tensors. Where a call picks from a set, they may be patterns with `*` and `?`, and none
// means all.
using Names = std::vector<std::string>;

// Known at compile time: each new value compiles a new plan.
using Constants = std::map<std::string, std::variant<bool, int64_t, double>>;

}  // namespace gradwire::client
