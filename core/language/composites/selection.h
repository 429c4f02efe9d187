// What one of NumPy's indices selects from a tensor.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

struct SliceBounds {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  std::optional<int64_t> step;

  struct Resolved {
    int64_t start = 0;  // 0 where there are no elements.
    int64_t step = 1;   // 1 where there are fewer than two.
    int64_t count = 0;
  };
  // By Python's rules, for an axis or a list of `size`.
  Resolved Resolve(int64_t size) const;
};

struct NewAxis {};
struct Ellipsis {};

// A tensor is one of integers, or a boolean mask.
using IndexItem = std::variant<int64_t, SliceBounds, NewAxis, Ellipsis, Tensor>;

// An index in two stages. The first cuts a box by the integers and slices. The second treats that
// box as a table, whose rows are the points of the axes that tensors index.
struct Selection {
  Window window;
  Shape box;

  // The box's axes: first those that tensors index, and then the others.
  Dims table_axes;
  Shape indexed_sizes;
  // One for each indexed axis, in range, unless a mask covers those axes instead.
  std::vector<Value> indices;
  std::optional<Value> mask;

  // The result has the axes of `row_shape`, with those of `index_shape` put in at `index_position`.
  // A mask has the index shape (1,).
  Shape row_shape;
  Shape index_shape;
  int index_position = 0;

  // `place` is where an index that is out of range at run time is reported.
  static Selection Of(const Shape& shape, absl::Span<const IndexItem> items,
                      absl::string_view place);

  bool IsBasic() const { return indexed_sizes.empty(); }
  Shape ResultShape() const;
  // The numbers of the rows selected, of `index_shape`.
  Value RowNumbers() const;

  // Between the box and the table, whose shape is `rows` followed by `row_shape`.
  Value ToTable(Value in_box, const Shape& rows) const;
  Value FromTable(Value table) const;
  // Between the selected rows, whose index axes come first, and the result.
  Value ToResult(Value rows) const;
  Value FromResult(Value result) const;
};

}  // namespace gradwire::language
