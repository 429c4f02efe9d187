#include "core/engine/name_pattern.h"

#include <gtest/gtest.h>

namespace gradwire {
namespace {

TEST(NamePatternTest, StarIsAnyText) {
  EXPECT_TRUE(MatchesPattern("encoder.0.bias", "*.bias"));
  EXPECT_TRUE(MatchesPattern("abab", "*a*b**"));
  EXPECT_TRUE(MatchesPattern("aab", "*ab"));
  EXPECT_FALSE(MatchesPattern("bias.scale", "*bias"));
}

TEST(NamePatternTest, QuestionMarkIsOneCharacterOfAnyWidth) {
  EXPECT_TRUE(MatchesPattern("w1", "w?"));
  EXPECT_TRUE(MatchesPattern("wθ", "w?"));
  EXPECT_FALSE(MatchesPattern("wθ", "*w??"));
  EXPECT_FALSE(MatchesPattern("w", "w?"));
}

TEST(NamePatternTest, BracketsStandForThemselves) {
  EXPECT_TRUE(MatchesPattern("layers[0].w", "layers[0].*"));
  EXPECT_FALSE(MatchesPattern("layers0.w", "layers[0].*"));
}

}  // namespace
}  // namespace gradwire
