#include <gtest/gtest.h>

#include <cmath>

#include "core/tensor/half.h"
#include "core/tensor/shape.h"

namespace gradwire {
namespace {

TEST(HalfTest, KnownPatternsHaveTheirValues) {
  EXPECT_EQ(Float16ToFloat(0x3c00), 1);
  EXPECT_EQ(Float16ToFloat(0x0001), 0x1p-24);
  EXPECT_EQ(Float16ToFloat(0xfbff), -65504);
  EXPECT_EQ(BFloat16ToFloat(0x4049), 3.140625);
  EXPECT_TRUE(std::isnan(Float16ToFloat(FloatToFloat16(NAN))));
  EXPECT_EQ(Float16ToFloat(FloatToFloat16(65520)), INFINITY);
}

void ExpectRoundsToNearestEven(float (*widen)(uint16_t), uint16_t (*narrow)(float), int largest) {
  for (int bits = 0; bits < largest; ++bits) {
    const float low = widen(bits);
    const float middle = low + (widen(bits + 1) - low) / 2;
    ASSERT_EQ(narrow(low), bits);
    ASSERT_EQ(narrow(std::nextafter(middle, low)), bits);
    ASSERT_EQ(narrow(middle), bits + bits % 2);
    ASSERT_EQ(narrow(-std::nextafter(middle, INFINITY)), 0x8000 + bits + 1);
  }
}

TEST(HalfTest, EveryFiniteValueRoundsToNearestEven) {
  ExpectRoundsToNearestEven(Float16ToFloat, FloatToFloat16, 0x7bff);
  ExpectRoundsToNearestEven(BFloat16ToFloat, FloatToBFloat16, 0x7f7f);
}

TEST(ShapeTest, SizesThatOverflowAreRefusedEvenBesideAZero) {
  EXPECT_TRUE(ValidateShape({1 << 20, 0, 1 << 20}).ok());
  EXPECT_FALSE(ValidateShape({int64_t{1} << 32, int64_t{1} << 32}).ok());
  EXPECT_FALSE(ValidateShape({0, int64_t{1} << 62, 4}).ok());
  EXPECT_FALSE(ValidateShape({2, -1}).ok());
}

TEST(ShapeTest, BroadcastingFollowsNumPy) {
  EXPECT_EQ(BroadcastShapes({2, 1, 0}, {3, 1}), (Shape{2, 3, 0}));
  EXPECT_EQ(BroadcastShapes({2}, {0}), std::nullopt);
}

}  // namespace
}  // namespace gradwire
