#include "core/engine/gathered_rows.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "core/graph/primitives.h"
#include "core/sets/entry.h"

namespace gradwire {
namespace {

// A sparse row is moved a few times, and its number is sorted on the host, which costs about as
// much as so many dense elements.
constexpr int64_t kMovesOfSparseRow = 4;
constexpr int64_t kElementsPerRowNumber = 256;
constexpr int64_t kMinTableRows = 1024;
// Sums that share their terms can stand for exponentially many.
constexpr int kMaxTerms = 100'000;

std::optional<std::vector<Value>> ScattersOf(Value sum) {
  std::vector<Value> scatters;
  std::vector<Value> pending = {sum};
  for (int terms = 0; !pending.empty(); ++terms) {
    const Value term = pending.back();
    const Node& node = term.node();
    pending.pop_back();
    if (terms > kMaxTerms) return std::nullopt;
    if (node.op == Op::kScatter && node.combiner == Combiner::kSum) {
      scatters.push_back(term);
      pending.push_back(term.operand(0));
    } else if (node.Is(Elementwise::kAdd)) {
      pending.insert(pending.end(), {term.operand(0), term.operand(1)});
    } else if (node.op != Op::kFull || node.scalar.real() != 0) {
      return std::nullopt;
    }
  }
  return scatters;
}

Value Concatenate(absl::Span<const Value> pieces, int64_t row_count) {
  if (pieces.size() == 1) return pieces[0];
  std::vector<Window> windows;
  Window next = {Dims(pieces[0].rank(), 0), Dims(pieces[0].rank(), 1)};
  for (const Value piece : pieces) {
    windows.push_back(next);
    next.starts[0] += piece.shape()[0];
  }
  return Assemble(WithRows(pieces[0].shape(), row_count), pieces, std::move(windows));
}

}  // namespace

std::optional<GatheredRows> FindGatheredRows(Value gradient) {
  const Shape& shape = gradient.shape();
  if (shape.empty() || shape[0] < kMinTableRows) return std::nullopt;
  const auto scatters = ScattersOf(gradient);
  if (!scatters || scatters->empty()) return std::nullopt;

  int64_t row_count = 0;
  for (const Value scatter : *scatters) row_count += scatter.operand(1).element_count();
  const int64_t row_size = gradient.element_count() / shape[0];
  const int64_t row_cost = kMovesOfSparseRow * row_size + kElementsPerRowNumber;
  if (row_count > gradient.element_count() / row_cost) return std::nullopt;

  std::vector<Value> numbers;
  std::vector<Value> values;
  for (const Value scatter : *scatters) {
    const int64_t count = scatter.operand(1).element_count();
    numbers.push_back(Reshape(scatter.operand(1), {count}));
    values.push_back(Reshape(scatter.operand(2), WithRows(shape, count)));
  }
  return GatheredRows{Concatenate(numbers, row_count), Concatenate(values, row_count)};
}

}  // namespace gradwire
