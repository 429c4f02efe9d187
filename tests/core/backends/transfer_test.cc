// Moving buffers piece by piece, on each device.
#include <gmock/gmock.h>

#include <random>

#include "tests/core/backends/devices.h"

namespace gradwire::test {
namespace {

TEST_P(DeviceTest, PiecesAtOddOffsetsMakeUpWholeBuffers) {
  // Several of CUDA's staging chunks.
  constexpr int64_t kLargeBytes = (int64_t{40} << 20) + 3;
  std::string large(kLargeBytes, '\0');
  std::minstd_rand random(1);
  for (size_t i = 0; i < large.size(); i += 61) large[i] = static_cast<char>(random());
  const absl::string_view bytes = large;

  CallStats stats;
  const auto buffers = device().Allocate({kLargeBytes, 0, 5}, stats).value();
  ASSERT_TRUE(device().Write({{buffers[0].get(), 7, bytes.substr(7)}}, stats).ok());
  ASSERT_TRUE(
      device()
          .Write({{buffers[0].get(), 0, bytes.substr(0, 7)}, {buffers[2].get(), 0, "hello"}}, stats)
          .ok());
  EXPECT_TRUE(device().Download({buffers[0]}, stats).value()[0] == large);

  std::string tail(kLargeBytes - 11, '?');
  std::string word(3, '?');
  ASSERT_TRUE(device()
                  .Read({{buffers[0].get(), 11, absl::MakeSpan(tail)},
                         {buffers[2].get(), 1, absl::MakeSpan(word)}},
                        stats)
                  .ok());
  EXPECT_TRUE(tail == bytes.substr(11));
  EXPECT_EQ(word, "ell");
}

}  // namespace
}  // namespace gradwire::test
