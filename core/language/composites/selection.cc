#include "core/language/composites/selection.h"

#include <algorithm>
#include <utility>

#include "core/base/math.h"
#include "core/language/composites/creation.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

int AxesConsumed(const IndexItem& item) {
  if (const auto* tensor = std::get_if<Tensor>(&item)) {
    return tensor->dtype == DType::kBool ? tensor->rank() : 1;
  }
  return std::holds_alternative<int64_t>(item) || std::holds_alternative<SliceBounds>(item) ? 1 : 0;
}

// The number of axes that no item names.
int SpareAxes(const Shape& shape, absl::Span<const IndexItem> items) {
  int64_t consumed = 0;
  int64_t ellipses = 0;
  for (const IndexItem& item : items) {
    consumed += AxesConsumed(item);
    ellipses += std::holds_alternative<Ellipsis>(item) ? 1 : 0;
  }
  if (ellipses > 1) Fail("expected at most one '...' in an index, found ", ellipses);
  if (consumed > Count(shape)) {
    Fail("expected at most ", shape.size(), " indices for shape ", ShapeToString(shape), ", found ",
         consumed);
  }
  return Count(shape) - static_cast<int>(consumed);
}

class SelectionBuilder {
 public:
  SelectionBuilder(const Shape& shape, int spare_axes, absl::string_view place)
      : shape_(shape), spare_axes_(spare_axes), place_(place) {
    selection_.window = WholeWindow(Count(shape));
    selection_.box = shape;
  }

  void operator()(int64_t index) {
    JoinGroup();
    selection_.window.starts[axis_] = CheckedIndex(index, shape_[axis_], axis_);
    selection_.box[axis_] = 1;
    other_axes_.push_back(axis_++);
  }

  void operator()(const SliceBounds& bounds) {
    in_group_ = false;
    const SliceBounds::Resolved slice = bounds.Resolve(shape_[axis_]);
    selection_.window.starts[axis_] = slice.start;
    selection_.window.steps[axis_] = slice.step;
    selection_.box[axis_] = slice.count;
    selection_.row_shape.push_back(slice.count);
    other_axes_.push_back(axis_++);
  }

  void operator()(NewAxis /*unused*/) {
    in_group_ = false;
    selection_.row_shape.push_back(1);
  }

  void operator()(Ellipsis /*unused*/) {
    in_group_ = false;
    for (; spare_axes_ > 0; --spare_axes_) (*this)(SliceBounds());
  }

  void operator()(const Tensor& tensor) {
    JoinGroup();
    const bool is_mask = tensor.dtype == DType::kBool;
    if (selection_.mask || (is_mask && !tensors_.empty())) {
      Fail("a boolean mask can't be combined with another index tensor; use where");
    }
    if (is_mask) return AddMask(tensor);
    tensors_.push_back(tensor);
    selection_.indices.push_back(CheckedIndices(tensor, shape_[axis_], axis_, place_));
    IndexAxis();
  }

  Selection Finish() && {
    (*this)(Ellipsis());
    if (!selection_.mask) selection_.index_shape = CommonShape(tensors_);
    // NumPy puts the index axes first where the integers and tensors don't stand together.
    if (groups_ > 1) selection_.index_position = 0;
    selection_.table_axes.insert(selection_.table_axes.end(), other_axes_.begin(),
                                 other_axes_.end());
    CheckShape(selection_.ResultShape());
    return std::move(selection_);
  }

 private:
  void JoinGroup() {
    if (!in_group_ && ++groups_ == 1) selection_.index_position = Count(selection_.row_shape);
    in_group_ = true;
  }

  void IndexAxis() {
    selection_.indexed_sizes.push_back(shape_[axis_]);
    selection_.table_axes.push_back(axis_++);
  }

  void AddMask(const Tensor& mask) {
    for (int i = 0; i < mask.rank(); ++i) IndexAxis();
    if (mask.shape() != selection_.indexed_sizes) {
      Fail("expected a mask of shape ", ShapeToString(selection_.indexed_sizes), ", found ",
           ShapeToString(mask.shape()));
    }
    selection_.mask = mask.value;
    selection_.index_shape = {1};
  }

  const Shape& shape_;
  int spare_axes_;
  absl::string_view place_;
  Selection selection_;
  int axis_ = 0;
  Dims other_axes_;
  std::vector<Tensor> tensors_;
  // Runs of neighbouring integers and tensors.
  int groups_ = 0;
  bool in_group_ = false;
};

// Exchanges the first `count` axes with the `next` ones.
Value SwapLeadingAxes(Value x, int count, int next) {
  Dims permutation = AllAxes(x.rank());
  std::rotate(permutation.begin(), permutation.begin() + count, permutation.begin() + count + next);
  return Transpose(x, permutation);
}

}  // namespace

SliceBounds::Resolved SliceBounds::Resolve(int64_t size) const {
  const int64_t stride = step.value_or(1);
  const int64_t lowest = stride < 0 ? -1 : 0;
  const int64_t highest = size + lowest;
  const auto place = [&](std::optional<int64_t> bound, int64_t otherwise) {
    return bound ? std::clamp(*bound < 0 ? *bound + size : *bound, lowest, highest) : otherwise;
  };
  const int64_t first = place(start, stride < 0 ? highest : lowest);
  const int64_t count = RangeSize(first, place(stop, stride < 0 ? lowest : highest), stride);
  return {.start = count > 0 ? first : 0, .step = count > 1 ? stride : 1, .count = count};
}

Selection Selection::Of(const Shape& shape, absl::Span<const IndexItem> items,
                        absl::string_view place) {
  SelectionBuilder builder(shape, SpareAxes(shape, items), place);
  for (const IndexItem& item : items) std::visit(builder, item);
  return std::move(builder).Finish();
}

Shape Selection::ResultShape() const {
  Shape shape = row_shape;
  shape.insert(shape.begin() + index_position, index_shape.begin(), index_shape.end());
  return shape;
}

Value Selection::RowNumbers() const {
  Value numbers = indices[0];
  for (size_t i = 1; i < indices.size(); ++i) {
    numbers = numbers * Integer(numbers.graph(), indexed_sizes[i]) + indices[i];
  }
  return numbers;
}

Value Selection::ToTable(Value in_box, const Shape& rows) const {
  Shape shape = rows;
  shape.insert(shape.end(), row_shape.begin(), row_shape.end());
  return Reshape(Transpose(in_box, table_axes), shape);
}

Value Selection::FromTable(Value table) const {
  Shape permuted;
  Dims inverse(box.size());
  for (int i = 0; i < Count(box); ++i) {
    permuted.push_back(box[table_axes[i]]);
    inverse[table_axes[i]] = i;
  }
  return Transpose(Reshape(table, permuted), inverse);
}

Value Selection::ToResult(Value rows) const {
  return SwapLeadingAxes(rows, Count(index_shape), index_position);
}

Value Selection::FromResult(Value result) const {
  return SwapLeadingAxes(result, index_position, Count(index_shape));
}

}  // namespace gradwire::language
