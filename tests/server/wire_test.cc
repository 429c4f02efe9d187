#include <gtest/gtest.h>

#include <limits>
#include <numeric>

#include "absl/strings/match.h"
#include "core/base/math.h"
#include "core/engine/errors.h"
#include "gradwire/v1/errors.pb.h"
#include "gradwire/v1/parameters.pb.h"
#include "server/error_details.h"
#include "server/reverse_axes.h"
#include "server/tensor_codec.h"
#include "tests/server/fakes.h"

namespace gradwire::server {
namespace {

absl::StatusOr<HostTensor> Decode(const v1::Tensor& tensor) {
  TensorDecoder decoder;
  const auto view = decoder.Decode(tensor, "x");
  if (!view.ok()) return view.status();
  return HostTensor{view->type, std::string(view->bytes)};
}

HostTensor Counting(const TensorType& type) {
  std::vector<int64_t> values(type.element_count());
  std::iota(values.begin(), values.end(), 0);
  return HostTensor::FromIntegers(type, values);
}

v1::ReadParametersResponse ReplyWith(const HostTensor& tensor, const v1::ReplyFormat& format) {
  v1::ReadParametersResponse reply;
  TensorEncoder::Create(format).value().Encode({{"x", tensor}}, *reply.mutable_tensors());
  return reply;
}

TEST(TensorCodecTest, ListsImplyADTypeOrAreConvertedToOne) {
  EXPECT_EQ(Decode(FromText<v1::Tensor>("shape: 2 ints: [-1, 2]")).value(),
            HostTensor::FromIntegers({DType::kInt64, {2}}, {-1, 2}));
  EXPECT_EQ(Decode(FromText<v1::Tensor>("dtype: DTYPE_FLOAT16 doubles: 0.1")).value(),
            HostTensor::FromDoubles({DType::kFloat16, {}}, {0.1}));
}

TEST(TensorCodecTest, ColumnMajorListsTheFirstAxisFastest) {
  EXPECT_EQ(Decode(FromText<v1::Tensor>(
                       "shape: [2, 3] layout: LAYOUT_COLUMN_MAJOR floats: [0, 3, 1, 4, 2, 5]"))
                .value(),
            Counting({DType::kFloat32, {2, 3}}));
}

TEST(TensorCodecTest, ReversingAxesMovesEachElementToItsMirroredIndex) {
  const Shape shape = {35, 2, 3, 5};
  const TensorType type = {DType::kInt32, shape};
  const std::vector<int64_t> values =
      HostTensor{type, ReverseAxes(type, Counting(type).bytes)}.ToIntegers();
  for (int i = 0; i < Count(values); ++i) {
    ASSERT_EQ(values[i], i % 35 * 30 + i / 35 % 2 * 15 + i / 70 % 3 * 5 + i / 210) << i;
  }
}

TEST(TensorCodecTest, EveryFormRoundTrips) {
  for (const DType dtype : kAllDTypes) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0, 3}, Shape{2, 3, 4}}) {
      for (const char* format : {"", "encoding: ENCODING_BYTES", "layout: LAYOUT_COLUMN_MAJOR",
                                 "encoding: ENCODING_BYTES layout: LAYOUT_COLUMN_MAJOR"}) {
        const HostTensor tensor = Counting({dtype, shape});
        EXPECT_EQ(Decode(ReplyWith(tensor, FromText<v1::ReplyFormat>(format)).tensors(0).tensor())
                      .value(),
                  tensor)
            << tensor.type.ToString() << format;
      }
    }
  }
}

TEST(TensorCodecTest, BudgetRefusesEveryReplyThatWouldNotFit) {
  for (const DType dtype : kAllDTypes) {
    const int64_t widest = dtype == DType::kInt64   ? std::numeric_limits<int64_t>::min()
                           : dtype == DType::kInt32 ? std::numeric_limits<int32_t>::min()
                                                    : 255;
    const auto tensor = HostTensor::FromIntegers({dtype, {1000}}, std::vector(1000, widest));
    for (const v1::Encoding encoding : {v1::ENCODING_VALUES, v1::ENCODING_BYTES}) {
      v1::ReplyFormat format;
      format.set_encoding(encoding);
      const auto size_bytes = static_cast<int64_t>(ReplyWith(tensor, format).ByteSizeLong());
      const auto fits_in = [&](int64_t max_bytes) {
        format.set_max_bytes(max_bytes);
        ReplyBudget budget = TensorEncoder::Create(format).value().budget();
        budget.Spend("x", tensor.type);
        return budget.Check().ok();
      };
      EXPECT_FALSE(fits_in(size_bytes - 1)) << DTypeName(dtype);
      EXPECT_TRUE(fits_in(size_bytes + 500)) << DTypeName(dtype);
    }
  }
}

TEST(TensorCodecTest, EachInconsistencyIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"dtype: DTYPE_FLOAT32 shape: 2 data: 'abc'", "needs 8 bytes, but `data` has 3"},
      {"floats: [1, 2]", "shape () needs 1 values, but `floats` has 2"},
      {"data: 'abcd'", "no dtype"},
      {"dtype: 99 floats: 1", "unknown dtype 99"},
      {"layout: 99 floats: 1", "unknown layout 99"},
      {"floats: 1 ints: 1", "both `floats` and `ints`"},
      {"dtype: DTYPE_INT32 floats: 1", "cannot hold values of int32"},
      {"dtype: DTYPE_BOOL ints: 1", "cannot hold values of bool"},
      {"shape: -1 floats: 1", "negative"},
      {"dtype: DTYPE_UINT8 shape: [4294967296, 4294967296]", "overflows"},
      {"shape: [1, 1, 1, 1, 1, 1, 1, 1, 1] floats: 1", "9 axes"},
      {R"(dtype: DTYPE_BOOL shape: 2 data: '\001\002')", "byte 1 is 2"},
      {"dtype: DTYPE_UINT8 ints: -1", "out of range for uint8"},
      {"dtype: DTYPE_INT32 ints: 2147483648", "out of range for int32"},
  };
  for (const auto& [text, words] : cases) {
    const absl::Status status = Decode(FromText<v1::Tensor>(text)).status();
    EXPECT_EQ(ReasonOf(status), Reason::kInvalidTensor) << text;
    EXPECT_TRUE(absl::StrContains(status.message(), words)) << status;
  }
}

TEST(ErrorDetailsTest, TrailerCarriesTheReasonAndALongMessageCutBetweenCharacters) {
  std::string message = "x";
  for (int i = 0; i < 10'000; ++i) message += "σ";
  const ErrorDetails details = DetailsOf(Failure(Reason::kNoWeight, message));
  EXPECT_LT(3 * details.message.size() + details.trailer.size(), 7000);

  v1::RpcStatus status;
  v1::ErrorInfo info;
  ASSERT_TRUE(status.ParseFromString(details.trailer));  // Fails on broken UTF-8.
  ASSERT_TRUE(info.ParseFromString(status.details(0).value()));
  EXPECT_EQ(status.code(), static_cast<int>(absl::StatusCode::kFailedPrecondition));
  EXPECT_EQ(info.reason(), "NO_WEIGHT");
}

}  // namespace
}  // namespace gradwire::server
