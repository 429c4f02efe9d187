#include <bit>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "tests/cuda_sim/tests/fixture.h"

namespace gradwire::cuda_sim {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class InstructionTest : public SimulatorTest {
 protected:
  // Runs `body` once for each input `x`, of type `from`, and collects each `y`, of type `to`.
  template <typename To, typename From>
  std::vector<To> Apply(const char* to, const char* from, const std::string& body,
                        const std::vector<From>& inputs) {
    Load(absl::Substitute(R"(
      KERNEL apply(const $1* inputs, $0* outputs, int count) {
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
          $1 x = inputs[i];
          $0 y;
          $2;
          outputs[i] = y;
        }
      })",
                          to, from, body));
    const CUdeviceptr outputs = Allocate(inputs.size() * sizeof(To));
    GW_EXPECT_CUDA_OK(
        Launch("apply", {1, 64}, Upload(inputs), outputs, static_cast<int>(inputs.size())));
    return Download<To>(outputs, inputs.size());
  }

  std::vector<float> ApplyToFloats(const std::string& body, const std::vector<float>& inputs) {
    return Apply<float>("float", "float", body, inputs);
  }
};

// One text, compiled both for the host and for the device. `T` is signed or not, and `U` is not.
#define GW_INTEGER_MIX                                                                      \
  const int bits = sizeof(T) * 8;                                                           \
  const T other = T(U(x) * 0x9e3779b97f4a7c15ULL) >> (x & (bits - 1));                      \
  const T divisor = other == 0 || other == T(-1) ? T(3) : other;                            \
  const unsigned long long terms[] = {U(x / divisor), U(x % divisor),   U(x / 7),           \
                                      U(x % 1000),    U(x < other),     U(x > 5 ? x : 5),   \
                                      U(~x | other),  U(x >> 3 & 0x1f), U((signed char)x)}; \
  unsigned long long mix = (long long)x;                                                    \
  for (unsigned long long term : terms) mix = ((mix << 13) | (mix >> 51)) ^ term;           \
  const unsigned low = mix;                                                                 \
  y = mix + ((low << (x & 31)) | (low >> (-U(x) & 31))) + ((0xd2511f53ULL * low) >> 32)
#define GW_TEXT_OF(...) #__VA_ARGS__
#define GW_TEXT(...) GW_TEXT_OF(__VA_ARGS__)

class IntegerTest : public InstructionTest {
 protected:
  template <typename T>
  void CompareWithHost(const std::string& type, const std::string& sign) {
    using U = std::make_unsigned_t<T>;
    std::vector<T> inputs = {0, 1, T(-1), std::numeric_limits<T>::min(),
                             std::numeric_limits<T>::max()};
    std::mt19937_64 random(1);
    while (inputs.size() < 1000) inputs.push_back(static_cast<T>(random()) >> (inputs.size() % 16));
    std::vector<uint64_t> expected;
    for (const T x : inputs) {
      uint64_t& y = expected.emplace_back();
      GW_INTEGER_MIX;  // NOLINT: it has to be plain C++ that NVRTC takes without headers.
    }
    const std::string body = absl::Substitute("using T = $1 $0; using U = unsigned $0; $2", type,
                                              sign, GW_TEXT(GW_INTEGER_MIX));
    EXPECT_EQ(Apply<uint64_t>("unsigned long long", (sign + " " + type).c_str(), body, inputs),
              expected);
  }
};

TEST_F(IntegerTest, Signed16AgreesWithTheHost) { CompareWithHost<int16_t>("short", "signed"); }
TEST_F(IntegerTest, Signed32AgreesWithTheHost) { CompareWithHost<int32_t>("int", "signed"); }
TEST_F(IntegerTest, Signed64AgreesWithTheHost) { CompareWithHost<int64_t>("long", "signed"); }
TEST_F(IntegerTest, Unsigned32AgreesWithTheHost) { CompareWithHost<uint32_t>("int", "unsigned"); }
TEST_F(IntegerTest, Unsigned64AgreesWithTheHost) { CompareWithHost<uint64_t>("long", "unsigned"); }

TEST_F(InstructionTest, DivisionsThatTrapOnTheHostDoNotHere) {
  EXPECT_THAT(Apply<int>("int", "int", "y = (-2147483647 - 1) / x", std::vector{2, -1, 0}),
              ElementsAre(-(1 << 30), INT32_MIN, testing::_));
}

TEST_F(InstructionTest, FloatToIntegerSaturates) {
  const std::vector<float> inputs = {-2.7F, 3e9F, -3e9F, kInfinity, kNan};
  EXPECT_THAT(Apply<int32_t>("int", "float", "y = __float2int_rz(x)", inputs),
              ElementsAre(-2, INT32_MAX, INT32_MIN, INT32_MAX, 0));
  EXPECT_THAT(Apply<int64_t>("long long", "float", "y = __float2ll_rd(x)", inputs),
              ElementsAre(-3, 3000000000, -3000000000, INT64_MAX, INT64_MIN));
}

TEST_F(InstructionTest, DirectedRoundingGoesTheRightWay) {
  constexpr float kUp = 1 + 0x1p-23F;
  constexpr float kDown = 1 - 0x1p-24F;
  const std::vector<float> inputs = {1, -1};
  EXPECT_THAT(ApplyToFloats("y = __fadd_ru(x, 1e-9f)", inputs), ElementsAre(kUp, -kDown));
  EXPECT_THAT(ApplyToFloats("y = __fmaf_rd(x, 1e-9f, x)", inputs), ElementsAre(1, -kUp));
  EXPECT_THAT(ApplyToFloats("y = __double2float_rz(x * 0.999999999)", inputs),
              ElementsAre(kDown, -kDown));
  EXPECT_THAT(ApplyToFloats("y = __fmul_ru(x, x) + 1e-9f", {kUp}), ElementsAre(1 + 0x3p-23F));
}

TEST_F(InstructionTest, OnlyTheNanFormsOfMinAndMaxKeepNan) {
  const std::vector<float> inputs = {kNan, -1, 2};
  EXPECT_THAT(ApplyToFloats("y = fmaxf(x, 0)", inputs), ElementsAre(0, 0, 2));
  EXPECT_THAT(ApplyToFloats("y = fminf(0, x)", inputs), ElementsAre(0, -1, 0));
  EXPECT_THAT(
      ApplyToFloats(R"(asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(x), "f"(0.f)))", inputs),
      ElementsAre(IsNan(), 0, 2));
  EXPECT_THAT(
      ApplyToFloats(R"(asm("min.NaN.f32 %0, %2, %1;" : "=f"(y) : "f"(x), "f"(0.f)))", inputs),
      ElementsAre(IsNan(), -1, 0));
}

TEST_F(InstructionTest, ShortFloatsRoundToNearestEven) {
  const auto narrow = [&](const char* format, const std::vector<float>& inputs) {
    return Apply<uint16_t>(
        "unsigned short", "float",
        absl::Substitute(R"(asm("cvt.rn.$0.f32 %0, %1;" : "=h"(y) : "f"(x)))", format), inputs);
  };
  EXPECT_THAT(narrow("f16", {-2, 2049, 2051, 65519, 65520, 0x1p-25F, 0x3p-25F, kNan}),
              ElementsAre(0xc000, 0x6800, 0x6802, 0x7bff, 0x7c00, 0, 2, 0x7fff));
  EXPECT_THAT(narrow("bf16", {-2, 257, 259, 3.4e38F, 0x1p-133F, -kInfinity}),
              ElementsAre(0xc000, 0x4380, 0x4382, 0x7f80, 1, 0xff80));
}

TEST_F(InstructionTest, EveryShortFloatSurvivesARoundTrip) {
  for (const auto& [format, infinity] : {std::pair{"f16", 0x7c00}, std::pair{"bf16", 0x7f80}}) {
    std::vector<uint16_t> expected = Counting<uint16_t>(65536);
    for (uint16_t& bits : expected) bits = (bits & 0x7fff) > infinity ? 0x7fff : bits;
    const std::string body = absl::Substitute(
        R"(asm("{ .reg .f32 t; cvt.f32.$0 t, %1; cvt.rn.$0.f32 %0, t; }" : "=h"(y) : "h"(x)))",
        format);
    EXPECT_EQ(Apply<uint16_t>("unsigned short", "unsigned short", body, Counting<uint16_t>(65536)),
              expected);
  }
}

TEST_F(InstructionTest, VectorsOfEveryWidthKeepTheirOrder) {
  const std::vector<uint8_t> bytes = Counting<uint8_t>(64);
  for (const auto& [type, part_bytes] :
       {std::pair{"uchar2", 1}, {"short2", 2}, {"float2", 4}, {"double2", 8}}) {
    Load(absl::Substitute(
        "KERNEL swap($0* x) { $0 v = x[threadIdx.x]; x[threadIdx.x] = {v.y, v.x}; }", type));
    const CUdeviceptr x = Upload(bytes);
    GW_EXPECT_CUDA_OK(Launch("swap", {1, 32U / part_bytes}, x));
    std::vector<uint8_t> expected = bytes;
    for (uint8_t& byte : expected) byte ^= part_bytes;
    EXPECT_EQ(Download<uint8_t>(x, 64), expected) << type;
  }
}

TEST_F(InstructionTest, LanesMeetAtShufflesAfterLoopsOfDifferentLengths) {
  const std::vector<double> sums = Apply<double>("double", "int", R"(
    y = 0;
    for (int n = x + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) y += 1;
    for (int step = 4; step > 0; step /= 2) y += __shfl_xor_sync(~0u, y, step, 8))",
                                                 Counting<int>(64));
  std::vector<double> expected(8);
  for (int x = 0; x < 64; ++x) {
    for (int n = x + 1; n != 1; n = n % 2 != 0 ? (3 * n) + 1 : n / 2) ++expected[x / 8];
  }
  for (int x = 0; x < 64; ++x) EXPECT_EQ(sums[x], expected[x / 8]) << x;
}

TEST_F(InstructionTest, ShufflesStayInsideTheirSegments) {
  const auto shuffle = [&](const std::string& call) {
    return Apply<int>("int", "int", "y = " + call, Counting<int>(8));
  };
  EXPECT_THAT(shuffle("__shfl_up_sync(255, x, 1, 4)"), ElementsAre(0, 0, 1, 2, 4, 4, 5, 6));
  EXPECT_THAT(shuffle("__shfl_down_sync(255, x, 1, 4)"), ElementsAre(1, 2, 3, 3, 5, 6, 7, 7));
  EXPECT_THAT(shuffle("__shfl_sync(255, x, 6, 4)"), ElementsAre(2, 2, 2, 2, 6, 6, 6, 6));
}

TEST_F(InstructionTest, AtomicsTakeEveryThreadsUpdate) {
  Load(R"(
    KERNEL update(long long* y) {
      long long i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
      unsigned long long* u = (unsigned long long*)y;
      atomicAdd(u, i);
      atomicMin(y + 1, 5 - i);
      atomicMax((int*)(y + 2), (int)i - 7);
      atomicAdd((double*)(y + 3), 0.5);
      unsigned long long seen = *(volatile unsigned long long*)(u + 4), assumed;
      do {
        assumed = seen;
        seen = atomicCAS(u + 4, assumed, assumed + 3);
      } while (seen != assumed);
    })");
  const CUdeviceptr y = Upload(std::vector<int64_t>(5));
  GW_EXPECT_CUDA_OK(Launch("update", {2, 50, 3}, y));
  EXPECT_THAT(Download<int64_t>(y, 5),
              ElementsAre(300 * 299 / 2, -294, 292, std::bit_cast<int64_t>(150.0), 900));
}

TEST_F(InstructionTest, StructsTablesAndGenericPointersReachTheRightMemory) {
  Load(R"(
    struct Arguments { char tag; int* y; long long sizes[3]; };
    __constant__ int table[3] = {100, 200, -300};
    __device__ __noinline__ int Read(const int* anywhere) { return *anywhere; }
    KERNEL gather(char first, const __grid_constant__ Arguments arguments) {
      __shared__ int tile[3];
      int i = threadIdx.x, own = first;
      tile[i] = arguments.sizes[i] + arguments.tag;
      __syncthreads();
      arguments.y[i] = Read(&tile[2 - i]) + Read(&own) + Read(&table[i]);
    })");
  struct Arguments {
    char tag;
    CUdeviceptr y;
    std::array<int64_t, 3> sizes;
  };
  const Arguments arguments{3, Allocate(12), {10, 20, 30}};
  GW_EXPECT_CUDA_OK(Launch("gather", {1, 3}, char{-1}, arguments));
  EXPECT_THAT(Download<int>(arguments.y, 3), ElementsAre(132, 222, -288));
}

}  // namespace
}  // namespace gradwire::cuda_sim
