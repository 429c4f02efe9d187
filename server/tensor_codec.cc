#include "server/tensor_codec.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/reverse_axes.h"

namespace gradwire::server {
namespace {

// In DType's order.
constexpr std::array kWireDTypes = {v1::DTYPE_BOOL,    v1::DTYPE_UINT8,   v1::DTYPE_INT32,
                                    v1::DTYPE_INT64,   v1::DTYPE_FLOAT16, v1::DTYPE_BFLOAT16,
                                    v1::DTYPE_FLOAT32, v1::DTYPE_FLOAT64};
constexpr ReplyBudget::ElementBytes kRawBytes = {1, 1, 4, 8, 2, 2, 4, 8};
// Integers are varints, and 16-bit floats widen.
constexpr ReplyBudget::ElementBytes kListedBytes = {1, 2, 5, 10, 4, 4, 4, 8};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Failure(Reason::kInvalidTensor, parts...);
}

absl::StatusOr<DType> DecodeDType(v1::Dtype dtype) {
  const auto* found = absl::c_find(kWireDTypes, dtype);
  if (found == kWireDTypes.end()) return Invalid("unknown dtype ", static_cast<int>(dtype));
  return kAllDTypes[found - kWireDTypes.begin()];
}

absl::StatusOr<Shape> DecodeShape(absl::Span<const int64_t> sizes) {
  if (sizes.size() > kMaxRank) {
    return Invalid("it has ", sizes.size(), " axes, and the highest rank is ", kMaxRank);
  }
  Shape shape(sizes.begin(), sizes.end());
  if (const absl::Status valid = ValidateShape(shape); !valid.ok()) return Invalid(valid.message());
  return shape;
}

// The one field that holds a tensor's elements.
struct Payload {
  absl::string_view field;
  int64_t count = 0;
  std::optional<DType> implied;  // Nothing for raw bytes.
};

absl::StatusOr<Payload> PayloadOf(const v1::Tensor& tensor) {
  const std::array<Payload, 5> payloads = {{
      {"data", static_cast<int64_t>(tensor.data().size())},
      {"floats", tensor.floats_size(), DType::kFloat32},
      {"doubles", tensor.doubles_size(), DType::kFloat64},
      {"ints", tensor.ints_size(), DType::kInt64},
      {"bools", tensor.bools_size(), DType::kBool},
  }};
  Payload found = payloads[0];
  for (const Payload& payload : absl::MakeConstSpan(payloads).subspan(1)) {
    if (payload.count == 0) continue;
    if (found.count > 0)
      return Invalid("both `", found.field, "` and `", payload.field, "` are set");
    found = payload;
  }
  return found;
}

absl::StatusOr<DType> DTypeOf(const v1::Tensor& tensor, const Payload& payload) {
  if (tensor.dtype() == v1::DTYPE_UNSPECIFIED) {
    if (payload.implied) return *payload.implied;
    return Invalid("it has no dtype, and no list of values that implies one");
  }
  GW_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(tensor.dtype()));
  if (payload.implied && (IsFloat(dtype) != IsFloat(*payload.implied) ||
                          IsInteger(dtype) != IsInteger(*payload.implied))) {
    return Invalid("`", payload.field, "` cannot hold values of ", DTypeName(dtype));
  }
  return dtype;
}

absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor, const Payload& payload) {
  TensorType type;
  GW_ASSIGN_OR_RETURN(type.shape, DecodeShape(tensor.shape()));
  GW_ASSIGN_OR_RETURN(type.dtype, DTypeOf(tensor, payload));

  const int64_t needed = payload.implied ? type.element_count() : type.size_bytes();
  if (payload.count == needed) return type;
  return Invalid(DTypeName(type.dtype), " of shape ", ShapeToString(type.shape), " needs ", needed,
                 payload.implied ? " values" : " bytes", ", but `", payload.field, "` has ",
                 payload.count);
}

absl::Status CheckBools(absl::string_view bytes) {
  const auto* bad = absl::c_find_if(bytes, [](char byte) { return (byte & ~1) != 0; });
  if (bad == bytes.end()) return absl::OkStatus();
  return Invalid("a bool must be 0 or 1, but byte ", bad - bytes.begin(), " is ",
                 static_cast<int>(static_cast<uint8_t>(*bad)));
}

absl::Status CheckRange(absl::Span<const int64_t> values, DType dtype) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (dtype == DType::kUInt8 ? std::in_range<uint8_t>(values[i])
                               : std::in_range<int32_t>(values[i])) {
      continue;
    }
    return Invalid("value ", i, " is ", values[i], ", which is out of range for ",
                   DTypeName(dtype));
  }
  return absl::OkStatus();
}

template <typename Listed, typename Number>
void SetValues(const std::vector<Number>& values, google::protobuf::RepeatedField<Listed>& list) {
  list.Reserve(Count(values));
  for (const Number value : values) list.AddAlreadyReserved(static_cast<Listed>(value));
}

void ListValues(const HostTensor& tensor, v1::Tensor& encoded) {
  const DType dtype = tensor.type.dtype;
  if (dtype == DType::kFloat64) return SetValues(tensor.ToDoubles(), *encoded.mutable_doubles());
  if (IsFloat(dtype)) return SetValues(tensor.ToDoubles(), *encoded.mutable_floats());
  if (IsInteger(dtype)) return SetValues(tensor.ToIntegers(), *encoded.mutable_ints());
  SetValues(tensor.ToIntegers(), *encoded.mutable_bools());
}

}  // namespace

v1::Dtype EncodeDType(DType dtype) { return kWireDTypes[static_cast<int>(dtype)]; }

absl::StatusOr<TensorType> DecodeType(v1::Dtype dtype, absl::Span<const int64_t> shape) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return Invalid("it has no dtype");
  TensorType type;
  GW_ASSIGN_OR_RETURN(type.dtype, DecodeDType(dtype));
  GW_ASSIGN_OR_RETURN(type.shape, DecodeShape(shape));
  return type;
}

absl::StatusOr<TensorView> TensorDecoder::Decode(const v1::Tensor& tensor, absl::string_view name) {
  absl::StatusOr<TensorView> view = DecodeUnnamed(tensor);
  if (view.ok()) return view;
  return Invalid("tensor ", Quote(name), ": ", view.status().message());
}

absl::StatusOr<TensorView> TensorDecoder::DecodeUnnamed(const v1::Tensor& tensor) {
  if (!v1::Layout_IsValid(tensor.layout())) {
    return Invalid("unknown layout ", static_cast<int>(tensor.layout()));
  }
  TensorView view;
  GW_ASSIGN_OR_RETURN(const Payload payload, PayloadOf(tensor));
  if (allows_missing_elements_ && payload.count == 0) {
    GW_ASSIGN_OR_RETURN(view.type, DecodeType(tensor.dtype(), tensor.shape()));
    return view;
  }
  GW_ASSIGN_OR_RETURN(view.type, TypeOf(tensor, payload));
  GW_ASSIGN_OR_RETURN(view.bytes, DecodeElements(tensor, view.type));
  if (tensor.layout() == v1::LAYOUT_COLUMN_MAJOR && view.type.shape.size() > 1) {
    const Shape stored(view.type.shape.rbegin(), view.type.shape.rend());
    view.bytes = Hold(ReverseAxes({view.type.dtype, stored}, view.bytes));
  }
  return view;
}

absl::StatusOr<absl::string_view> TensorDecoder::DecodeElements(const v1::Tensor& tensor,
                                                                const TensorType& type) {
  if (!tensor.floats().empty()) {
    if (type.dtype == DType::kFloat32) return BytesOf(tensor.floats());
    const std::vector<double> widened(tensor.floats().begin(), tensor.floats().end());
    return Hold(HostTensor::FromDoubles(type, widened).bytes);
  }
  if (!tensor.doubles().empty()) {
    if (type.dtype == DType::kFloat64) return BytesOf(tensor.doubles());
    return Hold(HostTensor::FromDoubles(type, tensor.doubles()).bytes);
  }
  if (!tensor.ints().empty()) {
    if (type.dtype == DType::kInt64) return BytesOf(tensor.ints());
    GW_RETURN_IF_ERROR(CheckRange(tensor.ints(), type.dtype));
    return Hold(HostTensor::FromIntegers(type, tensor.ints()).bytes);
  }
  if (!tensor.bools().empty()) return BytesOf(tensor.bools());
  if (type.dtype == DType::kBool) GW_RETURN_IF_ERROR(CheckBools(tensor.data()));
  return absl::string_view(tensor.data());
}

absl::string_view TensorDecoder::Hold(std::string bytes) {
  return converted_.emplace_front(std::move(bytes));
}

absl::StatusOr<TensorEncoder> TensorEncoder::Create(const v1::ReplyFormat& format) {
  if (!v1::Encoding_IsValid(format.encoding()) || !v1::Layout_IsValid(format.layout())) {
    return InvalidRequest("`format` has an unknown encoding or layout");
  }
  if (format.max_bytes() < 0) return InvalidRequest("format.max_bytes is negative");
  constexpr int64_t kGrpcDefaultBytes = 4 << 20;
  TensorEncoder encoder;
  encoder.as_bytes_ = format.encoding() == v1::ENCODING_BYTES;
  encoder.column_major_ = format.layout() == v1::LAYOUT_COLUMN_MAJOR;
  encoder.max_bytes_ = format.max_bytes() == 0
                           ? kGrpcDefaultBytes
                           : std::min<int64_t>(format.max_bytes(), kMaxMessageBytes);
  return encoder;
}

ReplyBudget TensorEncoder::budget() const {
  return {max_bytes_, as_bytes_ ? kRawBytes : kListedBytes};
}

void TensorEncoder::Encode(std::vector<FetchedTensor> tensors,
                           google::protobuf::RepeatedPtrField<v1::NamedTensor>& encoded) const {
  for (FetchedTensor& fetched : tensors) {
    v1::NamedTensor& named = *encoded.Add();
    named.set_name(std::move(fetched.name));
    if (fetched.tensor) Encode(*std::move(fetched.tensor), *named.mutable_tensor());
    if (fetched.rows) Encode(*std::move(fetched.rows), *named.mutable_rows());
  }
}

void TensorEncoder::Encode(HostTensor tensor, v1::Tensor& encoded) const {
  encoded.set_dtype(EncodeDType(tensor.type.dtype));
  encoded.mutable_shape()->Add(tensor.type.shape.begin(), tensor.type.shape.end());
  encoded.set_layout(column_major_ ? v1::LAYOUT_COLUMN_MAJOR : v1::LAYOUT_ROW_MAJOR);
  if (column_major_ && tensor.type.shape.size() > 1) {
    tensor.bytes = ReverseAxes(tensor.type, tensor.bytes);
  }
  if (as_bytes_) {
    encoded.set_data(std::move(tensor.bytes));
  } else {
    ListValues(tensor, encoded);
  }
}

}  // namespace gradwire::server
