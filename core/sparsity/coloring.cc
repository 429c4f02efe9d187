#include "core/sparsity/coloring.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/sparsity/limits.h"

namespace gradwire::sparsity {
namespace {

// Colors are handed out in rounds of 64, so that a set of them is one word.
using Palette = uint64_t;
constexpr int32_t kPaletteSize = 64;
constexpr Palette kAllTaken = ~Palette{0};
constexpr int32_t kUncolored = kMaxColors;  // Above every color.

absl::Status TooManyColors() {
  return absl::ResourceExhaustedError(
      absl::StrCat("the pattern needs more than the limit of ", kMaxColors,
                   " colors, as one with both a full row and a full column does: ask for such rows "
                   "in a call of their own"));
}

// Gives each row of `links`, in `order`, the lowest color that none of its columns has blocked.
// `block(row, colors, blocked)` then says what that rules out. Nothing past `max_colors`.
template <typename Block>
std::optional<Coloring> FirstFit(const Pattern& links, std::vector<int32_t> order,
                                 int32_t max_colors, const Block& block) {
  Coloring coloring = {.colors = std::vector<int32_t>(links.row_count(), kUncolored)};
  std::vector<Palette> blocked;
  for (int32_t first = 0; !order.empty(); first += kPaletteSize) {
    blocked.assign(links.column_count, 0);
    std::vector<int32_t> deferred;
    for (const int32_t row : order) {
      Palette taken = 0;
      for (const int32_t column : links.Row(row)) {
        taken |= blocked[column];
        if (taken == kAllTaken) break;
      }
      if (taken == kAllTaken) {
        deferred.push_back(row);
        continue;
      }
      const int32_t color = first + std::countr_one(taken);
      if (color >= max_colors) return std::nullopt;
      coloring.colors[row] = color;
      coloring.color_count = std::max(coloring.color_count, color + 1);
      block(row, coloring.colors, blocked);
    }
    order = std::move(deferred);
  }
  return coloring;
}

Palette BitOf(int32_t color) { return Palette{1} << (color % kPaletteSize); }

std::vector<int32_t> AllRows(const Pattern& pattern) {
  std::vector<int32_t> rows(pattern.row_count());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// No two rows that share a column get the same color.
std::optional<Coloring> ColorRows(const Pattern& pattern, int32_t max_colors) {
  const auto block = [&](int32_t row, absl::Span<const int32_t> colors,
                         std::vector<Palette>& blocked) {
    for (const int32_t column : pattern.Row(row)) blocked[column] |= BitOf(colors[row]);
  };
  return FirstFit(pattern, AllRows(pattern), max_colors, block);
}

}  // namespace

absl::StatusOr<Coloring> Coloring::Create(Side side, absl::Span<const int64_t> labels) {
  Coloring coloring = {.side = side};
  absl::flat_hash_map<int64_t, int32_t> numbers;
  for (const int64_t label : labels) {
    coloring.colors.push_back(numbers.try_emplace(label, Count(numbers)).first->second);
    if (Count(numbers) > kMaxColors) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the coloring has more than the limit of ", kMaxColors, " colors"));
    }
  }
  coloring.color_count = Count(numbers);
  return coloring;
}

absl::StatusOr<Coloring> Color(const Pattern& pattern) {
  struct Candidate {
    Side side;
    const Pattern* lines;
    int32_t fewest_colors;
  };
  const Pattern transposed = Transposed(pattern);
  Candidate first = {Side::kColumns, &transposed, pattern.LongestRow()};
  Candidate second = {Side::kRows, &pattern, transposed.LongestRow()};
  if (second.fewest_colors < first.fewest_colors) std::swap(first, second);

  // The bounds spare trying the side on which a full row or column lies.
  std::optional<Coloring> best;
  for (const Candidate& candidate : {first, second}) {
    const int32_t max_colors = best ? best->color_count - 1 : kMaxColors;
    if (candidate.fewest_colors > max_colors) continue;
    if (std::optional<Coloring> found = ColorRows(*candidate.lines, max_colors)) {
      found->side = candidate.side;
      best = std::move(found);
    }
  }
  if (!best) return TooManyColors();
  return *std::move(best);
}

// Two vertices may share a color only if they aren't neighbours, and each neighbour that they have
// in common has a lower one (Gebremedhin, Manne and Pothen's restricted star coloring).
absl::StatusOr<Coloring> ColorSymmetric(const Pattern& pattern) {
  // Hubs go first, so that their low colors let all their neighbours share one.
  std::vector<int32_t> order = AllRows(pattern);
  std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
    return pattern.Row(a).size() > pattern.Row(b).size();
  });
  const auto block = [&](int32_t vertex, absl::Span<const int32_t> colors,
                         std::vector<Palette>& blocked) {
    const Palette own = BitOf(colors[vertex]);
    blocked[vertex] = (blocked[vertex] & (own - 1)) | own;
    for (const int32_t neighbour : pattern.Row(vertex)) {
      if (colors[vertex] < colors[neighbour]) blocked[neighbour] |= own;
    }
  };
  std::optional<Coloring> found = FirstFit(pattern, std::move(order), kMaxColors, block);
  if (!found) return TooManyColors();
  return *std::move(found);
}

}  // namespace gradwire::sparsity
