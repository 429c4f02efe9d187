// Products that pass over zeros. Small integers make every sum exact, in any order.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>

#include "absl/algorithm/container.h"
#include "core/cpu/cpu_device.h"
#include "core/cpu/matmul.h"
#include "tests/core/cpu/targets.h"
#include "tests/support/checks.h"

namespace gradwire::cpu {
namespace {

GW_TEST_ON_EACH_TARGET(SparseProductTest);

using Side = SparseProduct::Side;

bool HasSparseRoutines(int64_t target) { return target == HWY_AVX2 || target == HWY_AVX3; }

// Its factors have gaps between their runs, which hold NaN.
class ExactProduct {
 public:
  ExactProduct(const Shape& bmkn, int layout, Side side, double density)
      : call_{.batch = bmkn[0], .m = bmkn[1], .n = bmkn[3], .k = bmkn[2], .result = 2} {
    call_.a = Fill(0, call_.m, call_.k, (layout & 1) != 0, side == Side::kLeft ? density : 1);
    call_.b = Fill(1, call_.k, call_.n, (layout & 2) != 0, side == Side::kRight ? density : 1);
    values_[2].assign(call_.batch * call_.m * call_.n, std::nanf(""));
    for (int i = 0; i < 3; ++i) buffers_[i] = reinterpret_cast<std::byte*>(values_[i].data());
  }

  const MatmulCall& call() const { return call_; }
  std::byte* const* buffers() const { return buffers_.data(); }
  const std::vector<float>& result() const { return values_[2]; }

  float& At(const Matrix& matrix, int64_t batch, int64_t i, int64_t j) {
    return values_[matrix.buffer][matrix.offset + batch * matrix.batch_stride +
                                  i * matrix.row_stride + j * matrix.column_stride];
  }

  // The parts go to the threads' scratch memories in turn.
  bool Run(Side side, int threads) {
    const SparseProduct product(call_, side, threads);
    if (!product.can_pay()) return false;
    struct alignas(kBufferAlignment) Line {
      std::array<uint8_t, kBufferAlignment> bytes;
    } garbage;
    garbage.bytes.fill(0xFF);
    std::vector<Line> scratch(product.scratch_bytes() / kBufferAlignment, garbage);
    const auto run_parts = [&](int parts, ThreadPool::Task task) {
      for (int part = 0; part < parts; ++part) task(part, part % threads);
      return absl::OkStatus();
    };
    return product.Run(buffers(), reinterpret_cast<std::byte*>(scratch.data()), run_parts).value();
  }

  std::vector<float> LibraryResult() {
    EXPECT_TRUE(Matmul(call_, 1).RunPart(0, buffers()).ok());
    return result();
  }

 private:
  Matrix Fill(int buffer, int64_t rows, int64_t columns, bool is_transposed, double density) {
    const int64_t stride = (is_transposed ? rows : columns) + 3;
    const Matrix matrix = {.buffer = buffer,
                           .offset = 5,
                           .batch_stride = stride * (is_transposed ? columns : rows),
                           .row_stride = is_transposed ? 1 : stride,
                           .column_stride = is_transposed ? stride : 1};
    values_[buffer].assign(matrix.offset + call_.batch * matrix.batch_stride, std::nanf(""));
    std::bernoulli_distribution is_kept(density);
    for (int64_t i = 0; i < call_.batch * rows * columns; ++i) {
      const float value = static_cast<float>(random_() % 8) - 3.5F;
      At(matrix, i / columns / rows, i / columns % rows, i % columns) =
          is_kept(random_) ? value : value * 0;
    }
    return matrix;
  }

  std::minstd_rand random_;
  MatmulCall call_;
  std::array<std::vector<float>, 3> values_;
  std::array<std::byte*, 3> buffers_;
};

TEST_P(SparseProductTest, EveryLayoutTailAndSplitGivesTheLibrarysResult) {
  int count = 0;
  for (const Shape& bmkn :
       {Shape{1, 257, 257, 259}, Shape{1, 131, 1031, 145}, Shape{2, 256, 256, 256},
        Shape{1, 601, 255, 230}, Shape{1, 97, 2100, 111}}) {
    for (int layout = 0; layout < 4; ++layout) {
      for (const Side side : {Side::kLeft, Side::kRight}) {
        const int threads = bmkn[1] > 200 ? 1 + count % 3 : 1;
        ExactProduct product(bmkn, layout, side, std::array{0.5, 0.02, 1.0, 0.3, 0.0}[count++ % 5]);
        ASSERT_EQ(product.Run(side, threads), HasSparseRoutines(GetParam())) << count;
        if (!HasSparseRoutines(GetParam())) continue;
        const std::vector<float> found = product.result();
        EXPECT_TRUE(found == product.LibraryResult()) << count;
      }
    }
  }
}

TEST_P(SparseProductTest, ItIsChosenOnlyWhereAFactorHasManyZeros) {
  for (const Side side : {Side::kLeft, Side::kRight}) {
    for (const double density : {0.0, 0.5, 0.9, 1.0}) {
      const ExactProduct product({1, 512, 512, 512}, 0, side, density);
      EXPECT_EQ(Matmul(product.call(), 2).FindShortcut(product.buffers()) != nullptr,
                density <= 0.5 && HasSparseRoutines(GetParam()));
    }
  }
}

TEST_P(SparseProductTest, AFactorThatIsNotFiniteIsLeftToTheLibraryWhereverThatLies) {
  for (const int64_t place : {0, 63, 64, 200, 258}) {
    ExactProduct product({1, 256, 259, 259}, static_cast<int>(place % 4), Side::kLeft, 0.1);
    product.At(product.call().b, 0, place, place) =
        place % 2 == 0 ? -std::numeric_limits<float>::infinity() : std::nanf("");
    EXPECT_FALSE(product.Run(Side::kLeft, 2));
  }
}

TEST_P(SparseProductTest, AZeroTimesInfinityIsStillNan) {
  const auto device = OpenCpuDevice({.threads = 2});
  test::Random random(1);
  for (const char* text :
       {"y = relu(x) @ w.at[7, 250].set(inf)", "y = w.at[250, 7].set(inf) @ relu(x)",
        "y = relu(x).at[9, 3].set(nan) @ w"}) {
    EXPECT_TRUE(test::MatchesReference(
        *device, {.text = text,
                  .tensors = {{"x", random.Tensor(DType::kFloat32, {256, 256}, -3, 1)},
                              {"w", random.Tensor(DType::kFloat32, {256, 256}, -0.1, 0.1)}},
                  .outputs = {"y"}}))
        << text;
  }
}

// The library sums in another order, so the last bits tell the two apart.
TEST_P(SparseProductTest, TheDeviceTakesTheShortcut) {
  ExactProduct product({1, 256, 256, 256}, 0, Side::kLeft, 0.2);
  test::Call call = {.text = "y = a @ b", .outputs = {"y"}};
  for (const auto& [name, matrix] : {std::pair("a", product.call().a), {"b", product.call().b}}) {
    std::vector<double> values(size_t{256} * 256);
    for (int i = 0; i < 256 * 256; ++i) values[i] = product.At(matrix, 0, i / 256, i % 256) /= 7;
    call.tensors.emplace(name, HostTensor::FromDoubles({DType::kFloat32, {256, 256}}, values));
  }
  const std::vector<double> found =
      test::RunOnDevice(*OpenCpuDevice({.threads = 1}), call).value().outputs.at("y").ToDoubles();
  const bool has_shortcut = product.Run(Side::kLeft, 1);
  EXPECT_EQ(absl::c_equal(found, product.result()), has_shortcut);
  EXPECT_NE(absl::c_equal(found, product.LibraryResult()), has_shortcut);
}

TEST(SparseScratchTest, ItNeverOutgrowsTheMatricesOnManyThreads) {
  for (const int threads : {2, 16, 64, 256}) {
    const Matmul matmul({.m = 4096, .n = 1024, .k = 1024}, threads);
    EXPECT_LE(matmul.shortcut_scratch_bytes(), 36 << 20) << threads;
  }
}

TEST(SparseLayerTest, TheGradientsThroughAReluAreRight) {
  test::Random random(1);
  EXPECT_TRUE(test::MatchesReference(
      *OpenCpuDevice({.threads = 3}),
      {.text = "loss = sum(sin(relu(x) @ w) * (x > 0))",
       .tensors = {{"x", random.Tensor(DType::kFloat32, {270, 260}, -3, 1)},
                   {"w", random.Tensor(DType::kFloat32, {260, 260}, -0.1, 0.1)}},
       .by = {"x", "w"}}));
}

}  // namespace
}  // namespace gradwire::cpu
