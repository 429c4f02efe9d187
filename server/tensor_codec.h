// Tensors on the wire, to and from the engine's.
#pragma once

#include <forward_list>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/engine/tensors.h"
#include "gradwire/v1/tensor.pb.h"

namespace gradwire::server {

// Just under protobuf's own limit of 2 GiB.
inline constexpr int kMaxMessageBytes = 2047 << 20;

v1::Dtype EncodeDType(DType dtype);
absl::StatusOr<TensorType> DecodeType(v1::Dtype dtype, absl::Span<const int64_t> shape);

// Gives views of a request's tensors, valid as long as both it and the request are. Row-major
// elements that are already of their dtype are not copied.
class TensorDecoder {
 public:
  // Checks everything. The error names the tensor as `name`.
  absl::StatusOr<TensorView> Decode(const v1::Tensor& tensor, absl::string_view name);
  // From now on a tensor with no elements given has just its type, for a call that only plans.
  void AllowMissingElements() { allows_missing_elements_ = true; }

 private:
  absl::StatusOr<TensorView> DecodeUnnamed(const v1::Tensor& tensor);
  absl::StatusOr<absl::string_view> DecodeElements(const v1::Tensor& tensor,
                                                   const TensorType& type);
  absl::string_view Hold(std::string bytes);

  std::forward_list<std::string> converted_;
  bool allows_missing_elements_ = false;
};

// Writes a reply's tensors in the form that the request asked for.
class TensorEncoder {
 public:
  static absl::StatusOr<TensorEncoder> Create(const v1::ReplyFormat& format);

  ReplyBudget budget() const;

  // Row-major bytes are moved, not copied.
  void Encode(std::vector<FetchedTensor> tensors,
              google::protobuf::RepeatedPtrField<v1::NamedTensor>& encoded) const;
  void Encode(HostTensor tensor, v1::Tensor& encoded) const;

 private:
  TensorEncoder() = default;

  bool as_bytes_ = false;
  bool column_major_ = false;
  int64_t max_bytes_ = 0;
};

}  // namespace gradwire::server
