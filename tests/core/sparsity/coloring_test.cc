#include "core/sparsity/coloring.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <map>

#include "core/sparsity/decompression.h"
#include "core/sparsity/limits.h"
#include "tests/support/tensors.h"

namespace gradwire::sparsity {
namespace {

using testing::HasSubstr;

Pattern Where(int rows, int columns, const std::function<bool(int, int)>& has_entry) {
  Pattern pattern = {.column_count = columns};
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) {
      if (has_entry(i, j)) pattern.columns.push_back(j);
    }
    pattern.offsets.push_back(pattern.entry_count());
  }
  return pattern;
}

// A full first row and column, and the diagonal.
Pattern Arrowhead(int size) {
  Pattern pattern = Where(1, size, [](int, int) { return true; });
  for (int i = 1; i < size; ++i) {
    pattern.columns.insert(pattern.columns.end(), {0, i});
    pattern.offsets.push_back(pattern.entry_count());
  }
  return pattern;
}

// Sums the lines of a matrix whose entries all differ, and reads each entry back.
void ExpectRecovers(const Pattern& pattern, const Coloring& coloring, bool symmetric) {
  const std::vector<int32_t> rows = pattern.Rows();
  const bool by_columns = coloring.side == Side::kColumns;
  const int64_t length = by_columns ? pattern.row_count() : pattern.column_count;
  std::vector<int64_t> values;
  std::map<int64_t, int64_t> compressed;
  for (int entry = 0; entry < pattern.entry_count(); ++entry) {
    const int i = rows[entry];
    const int j = pattern.columns[entry];
    values.push_back(1 + (symmetric ? 1000 * std::max(i, j) + std::min(i, j) : entry));
    compressed[coloring.colors[by_columns ? j : i] * length + (by_columns ? i : j)] +=
        values.back();
  }
  std::vector<int64_t> found = CompressedPositions(pattern, coloring, symmetric).value();
  for (int64_t& position : found) position = compressed.at(position);
  EXPECT_EQ(found, values);
}

TEST(ColoringTest, EveryEntryOfARandomPatternIsRecovered) {
  test::Random random(1);
  for (int trial = 0; trial < 60; ++trial) {
    // Sizes above 64 take several rounds of colors.
    const auto rows = static_cast<int>(random.Integer(0, 150));
    const auto columns = static_cast<int>(random.Integer(0, 150));
    const double density = random.Pick<double>({0.01, 0.05, 0.5});
    const Pattern pattern = Where(rows, columns, [&](int, int) { return random.Chance(density); });
    ExpectRecovers(pattern, Color(pattern).value(), /*symmetric=*/false);

    std::map<std::pair<int, int>, bool> drawn;
    const Pattern symmetric = Where(rows, rows, [&](int i, int j) {
      return drawn.emplace(std::minmax(i, j), random.Chance(density)).first->second;
    });
    ExpectRecovers(symmetric, ColorSymmetric(symmetric).value(), /*symmetric=*/true);
  }
}

TEST(ColoringTest, ABandTakesAsManyColorsAsItIsWide) {
  const Pattern band = Where(100, 100, [](int i, int j) { return std::abs(i - j) <= 2; });
  EXPECT_EQ(Color(band)->color_count, 5);
  EXPECT_EQ(Color(band)->side, Side::kColumns);
}

TEST(ColoringTest, AFullRowIsColoredByRowsAndAFullColumnByColumns) {
  const Pattern pattern = Where(100, 100, [](int i, int j) { return i == j || i == 7; });
  EXPECT_EQ(Color(pattern)->side, Side::kRows);
  EXPECT_EQ(Color(pattern)->color_count, 2);
  EXPECT_EQ(Color(Transposed(pattern))->side, Side::kColumns);
  EXPECT_EQ(Color(Transposed(pattern))->color_count, 2);
}

TEST(ColoringTest, OnlySymmetryMakesAnArrowheadCheap) {
  const Pattern pattern = Arrowhead(kMaxColors + 1);
  EXPECT_EQ(ColorSymmetric(pattern)->color_count, 2);
  EXPECT_TRUE(absl::IsResourceExhausted(Color(pattern).status()));
}

TEST(ColoringTest, AWrongColoringNamesTwoLinesThatClash) {
  const Pattern pattern = Arrowhead(3);
  const auto error = [&](Side side, const std::vector<int64_t>& labels, bool symmetric) {
    return CompressedPositions(pattern, *Coloring::Create(side, labels), symmetric).status();
  };
  EXPECT_THAT(error(Side::kColumns, {5, -1, -1}, false).ToString(), HasSubstr("columns 1 and 2"));
  EXPECT_THAT(error(Side::kRows, {5, -1, -1}, false).ToString(), HasSubstr("entry in column 0"));
  EXPECT_TRUE(error(Side::kColumns, {5, -1, -1}, true).ok());
  EXPECT_THAT(error(Side::kColumns, {5, 5, -1}, true).ToString(), HasSubstr("columns 0 and 1"));
  EXPECT_THAT(error(Side::kRows, {0, 1}, false).ToString(), HasSubstr("each of the 3 rows"));
}

TEST(PatternTest, EachFaultOfAClientsPatternIsNamed) {
  const auto error = [](const std::vector<int64_t>& offsets, const std::vector<int64_t>& columns) {
    return Pattern::Create(2, 3, offsets, columns).status().ToString();
  };
  EXPECT_EQ(error({0, 2, 3}, {0, 2, 1}), "OK");
  EXPECT_THAT(error({0, 3}, {0, 1, 2}), HasSubstr("must be 3 numbers"));
  EXPECT_THAT(error({1, 2, 3}, {0, 1, 2}), HasSubstr("rise from 0"));
  EXPECT_THAT(error({0, 4, 3}, {0, 1, 2}), HasSubstr("rise from 0"));
  EXPECT_THAT(error({0, 1, 2}, {0, 3}), HasSubstr("element 1 is 3"));
  EXPECT_THAT(error({0, 1, 2}, {-1, 0}), HasSubstr("element 0 is -1"));
  EXPECT_THAT(error({0, 2, 2}, {1, 1}), HasSubstr("must ascend"));
}

}  // namespace
}  // namespace gradwire::sparsity
