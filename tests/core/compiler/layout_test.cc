#include "core/compiler/layout.h"

#include <gtest/gtest.h>

namespace gradwire {
namespace {

TEST(LayoutTest, LayoutsThatMapAlikeAreEqual) {
  EXPECT_EQ(Layout(0, {2, 1, 3, 4}, {12, 99, 4, 1}), Layout::Contiguous(24));
  EXPECT_EQ(Layout(5, {2, 3}, {0, 0}), Layout(5, {{6, 0}}));
  EXPECT_NE(Layout(0, {2, 3}, {1, 2}), Layout::Contiguous(6));
}

TEST(LayoutTest, ATransposeHasStridesOnlyForShapesThatRespectItsAxes) {
  const Layout transposed(0, {6, 4}, {1, 6});
  EXPECT_EQ(transposed.StridesFor({2, 3, 1, 2, 2}), (Dims{3, 1, 0, 12, 6}));
  EXPECT_EQ(transposed.StridesFor({24}), std::nullopt);
  EXPECT_TRUE(transposed.SplitBy({3, 8}).has_value());
  EXPECT_FALSE(transposed.SplitBy({4, 6}).has_value());
}

TEST(LayoutTest, ALinearLayoutFollowsAnyOther) {
  const Layout reversed(9, {{10, -1}});
  EXPECT_EQ(reversed.After(Layout(2, {3, 4}, {0, 2})), Layout(7, {3, 4}, {0, -2}));
}

TEST(CutsTest, OnlyBreaksThatDivideEachOtherShareAShape) {
  Cuts cuts;
  EXPECT_TRUE(cuts.Add(Layout(0, {12, 2}, {0, 1})));
  EXPECT_TRUE(cuts.Add(Layout(0, {4, 6}, {1, 0})));
  EXPECT_FALSE(cuts.Add(Layout(0, {6, 4}, {1, 0})));
  EXPECT_EQ(cuts.ToShape(24), (Shape{4, 3, 2}));
}

}  // namespace
}  // namespace gradwire
