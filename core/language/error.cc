#include "core/language/error.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/graph/graph.h"
#include "core/language/utf8.h"

namespace gradwire::language {
namespace {

constexpr size_t kMaxComparedBytes = 48;

// Counts insertions, deletions, replacements and swaps of neighbours, and ignores case.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::array<size_t, kMaxComparedBytes + 1> older{};
  std::array<size_t, kMaxComparedBytes + 1> previous{};
  std::array<size_t, kMaxComparedBytes + 1> row{};
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older = previous;
    previous = row;
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row[b.size()];
}

}  // namespace

void Throw(absl::StatusCode code, absl::string_view message) {
  throw GraphError(absl::Status(code, message));
}

std::string Quote(absl::string_view text) {
  constexpr int kMaxShown = 60;
  std::string quoted = "'";
  for (int shown = 0; shown < kMaxShown && !text.empty(); ++shown) {
    const Character character = DecodeUtf8(text);
    const absl::string_view bytes = text.substr(0, character.size_bytes);
    absl::StrAppend(&quoted,
                    character.IsPrintable() ? std::string(bytes) : absl::CHexEscape(bytes));
    text.remove_prefix(bytes.size());
  }
  return absl::StrCat(quoted, text.empty() ? "'" : "...'");
}

std::string QuoteSome(absl::Span<const absl::string_view> names) {
  constexpr size_t kMaxShown = 12;
  std::string list;
  for (const absl::string_view name : names.subspan(0, kMaxShown)) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quote(name));
  }
  if (names.size() > kMaxShown) absl::StrAppend(&list, " and ", names.size() - kMaxShown, " more");
  return list;
}

std::string Suggestion(absl::string_view name, absl::Span<const absl::string_view> candidates) {
  if (name.size() > kMaxComparedBytes) return "";
  const size_t allowed = name.size() == 1 ? 0 : name.size() <= 4 ? 1 : 2;
  size_t least = 2 * (allowed + 1);
  absl::string_view nearest;
  for (const absl::string_view candidate : candidates) {
    const auto [shorter, longer] = std::minmax({name.size(), candidate.size()});
    if (longer > kMaxComparedBytes || longer - shorter > allowed || candidate == name) continue;
    // Of two that are equally near, one of the same length is the likelier.
    const size_t score = 2 * EditDistance(name, candidate) + (longer == shorter ? 0 : 1);
    if (score < least) {
      least = score;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : absl::StrCat("; did you mean ", Quote(nearest), "?");
}

}  // namespace gradwire::language
