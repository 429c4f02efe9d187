#include "core/onnx/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/language/error.h"
#include "core/language/utf8.h"
#include "core/onnx/data_types.h"

namespace gradwire::onnx {
namespace {

using language::Fail;
using language::Quote;

constexpr int kExternalLocation = 1;
constexpr size_t kMaxLocationBytes = 1024;

bool StaysInFolder(const std::string& location) {
  const std::vector<absl::string_view> parts = absl::StrSplit(location, '/');
  const bool has_drive = location.size() > 1 && location[1] == ':';
  return !parts.front().empty() && !has_drive && !absl::c_linear_search(parts, "..") &&
         location.find('\0') == std::string::npos;
}

ExternalRange RangeOf(const wire::Tensor& message, int64_t size_bytes, absl::string_view what) {
  ExternalRange range;
  int64_t length = size_bytes;
  for (const wire::Entry& entry : message.external_data()) {
    if (entry.key() == "location") range.location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? range.offset_bytes : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0 ||
        number > std::numeric_limits<int64_t>::max() - size_bytes) {
      Fail(what, " has the external ", entry.key(), " ", Quote(entry.value()));
    }
  }
  absl::c_replace(range.location, '\\', '/');
  if (!StaysInFolder(range.location) || range.location.size() > kMaxLocationBytes ||
      !language::IsUtf8(range.location)) {
    Fail(what, " has its data in ", Quote(range.location),
         ", which is not a path inside the model's folder");
  }
  if (length != size_bytes) {
    Fail(what, " needs ", size_bytes, " bytes, but its external data has ", length);
  }
  return range;
}

// The low bytes of each number, which for a 16-bit float are its bits.
template <typename Numbers>
std::string Packed(const Numbers& numbers, const TensorType& type, absl::string_view what) {
  if (numbers.size() != type.element_count()) {
    Fail(what, " is ", type.ToString(), ", which has ", type.element_count(),
         " elements, but the file holds ", numbers.size());
  }
  const int size_bytes = SizeBytes(type.dtype);
  std::string bytes(type.size_bytes(), '\0');
  for (int i = 0; i < numbers.size(); ++i) {
    std::memcpy(&bytes[static_cast<size_t>(i) * size_bytes], &numbers[i], size_bytes);
  }
  return bytes;
}

std::string TakeBytes(wire::Tensor& message, const TensorType& type, absl::string_view what) {
  if (message.has_raw_data()) {
    if (std::ssize(message.raw_data()) == type.size_bytes()) {
      return std::move(*message.mutable_raw_data());
    }
    Fail(what, " is ", type.ToString(), ", which takes ", type.size_bytes(),
         " bytes, but the file holds ", message.raw_data().size());
  }
  switch (type.dtype) {
    case DType::kFloat32: return Packed(message.float_data(), type, what);
    case DType::kFloat64: return Packed(message.double_data(), type, what);
    case DType::kInt64: return Packed(message.int64_data(), type, what);
    default: return Packed(message.int32_data(), type, what);
  }
}

}  // namespace

StoredTensor TakeTensor(wire::Tensor& message, absl::string_view what) {
  if (message.dims_size() > kMaxRank) {
    Fail(what, " has ", message.dims_size(), " axes, more than ", kMaxRank);
  }
  const TensorType type = {*DTypeOf(message.data_type()),
                           Shape(message.dims().begin(), message.dims().end())};
  if (const absl::Status valid = ValidateShape(type.shape); !valid.ok()) {
    Fail(what, ": ", valid.message());
  }
  if (message.has_segment()) Fail(what, " is only a segment of a tensor");
  if (message.data_location() == kExternalLocation && type.size_bytes() > 0) {
    return {.tensor = {type}, .external = RangeOf(message, type.size_bytes(), what)};
  }
  StoredTensor stored = {{type, TakeBytes(message, type, what)}};
  CheckElements(stored.tensor, what);
  return stored;
}

void MarkExternal(wire::Tensor& message, const std::string& location) {
  message.set_data_location(kExternalLocation);
  wire::Entry& entry = *message.add_external_data();
  entry.set_key("location");
  entry.set_value(location);
}

}  // namespace gradwire::onnx
