// One parameter's values in a table's graph. Where some cells are sparse, each value that can be is
// also computed on just their rows. Both forms are added, and the compiler drops the unused one.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "core/graph/graph.h"
#include "core/sets/signs.h"

namespace gradwire {

struct RowValue {
  Value dense;
  // The rows that sparse cells hold. The spare ones after them have the value of all other rows.
  std::optional<Value> compact;
  bool is_zero_elsewhere = false;  // Whether that value is a float that is known to be 0.
  Signs signs;                     // Of that value.
  bool is_uniform = false;         // Whether it is one number, broadcast.
  bool varies = false;             // Whether it depends on which parameter this is.
};

// Adds one row's nodes to the graph.
class RowBuilder {
 public:
  explicit RowBuilder(Shape shape) : shape_(std::move(shape)) {}
  // `rows` has the number of each compact row, and the float64 scalar `count` says how many are
  // real.
  RowBuilder(Shape shape, Value rows, Value count)
      : shape_(std::move(shape)), sparsity_({rows, count}) {}

  RowValue Absent(Graph& graph, DType dtype) const;
  // One part of a sparse cell. `positions` are as in TableLayout.
  struct Part {
    Value values;
    std::optional<Value> positions;
  };
  RowValue Sparse(absl::Span<const Part> parts) const;
  // `node` over these operands, in place of its own.
  RowValue Add(Graph& graph, Node node, absl::Span<const RowValue> operands) const;
  RowValue Convert(const RowValue& x, DType dtype) const;

  // The compact form of what is zero elsewhere, with `spare` in the spare rows.
  Value RealRows(const RowValue& x, double spare = 0) const;

 private:
  struct Sparsity {
    Value rows;
    Value count;
  };

  Shape CompactShape() const;
  Value AddRows(Value base, const RowValue& x, bool negated) const;
  void AddCompactElementwise(Node node, absl::Span<const RowValue> operands,
                             RowValue& result) const;
  Value ReduceCompact(Combiner combiner, const RowValue& x) const;

  Shape shape_;
  std::optional<Sparsity> sparsity_;
};

}  // namespace gradwire
