#include "core/sparsity/dependence.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/math.h"

namespace gradwire::sparsity {
namespace {

using Elements = std::vector<SetId>;

// Elements of a row-major tensor: those at first + dot(strides, coordinates), within `shape`.
struct Box {
  Shape shape;
  Dims strides;
  int64_t first = 0;

  static Box At(const Window& window, const Shape& shape, const Shape& whole) {
    Box box = {shape, RowMajorStrides(whole)};
    if (ElementCount(shape) == 0) return box;
    for (int axis = 0; axis < Count(shape); ++axis) {
      box.first += window.starts[axis] * box.strides[axis];
      box.strides[axis] *= window.steps[axis];
    }
    return box;
  }

  // Visits their positions in the box's own row-major order.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    Dims coordinates(shape.size());
    int64_t position = first;
    for (int64_t left = ElementCount(shape); left > 0; --left) {
      visit(position);
      for (int axis = Count(shape) - 1; axis >= 0; --axis) {
        position += strides[axis];
        if (++coordinates[axis] < shape[axis]) break;
        position -= strides[axis] * shape[axis];
        coordinates[axis] = 0;
      }
    }
  }
};

// Where a broadcast, a transpose or a slice finds its elements.
Box SourceOf(Value view) {
  const Node& node = view.node();
  const Shape& whole = view.operand(0).shape();
  if (node.op == Op::kSlice) return Box::At(node.windows[0], view.shape(), whole);
  const Dims strides = RowMajorStrides(whole);
  Box box = {view.shape()};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t source = node.op == Op::kTranspose ? node.axes[axis] : axis;
    box.strides.push_back(whole[source] == 1 ? 0 : strides[source]);
  }
  return box;
}

// One factor of a matmul, as lines along the axis that is summed over.
struct Factor {
  int64_t line_count = 0;  // In each matrix of the batch.
  int64_t line_stride = 0;
  int64_t length = 0;
  int64_t step = 0;

  int64_t Position(int64_t matrix, int64_t line, int64_t k) const {
    return matrix * line_count * length + line * line_stride + k * step;
  }
};

class Rules {
 public:
  Rules(Value value, absl::Span<const Dependence> operands, const HostTensor* guide,
        ColumnSets& sets)
      : value_(value),
        operands_(operands),
        guide_(guide),
        sets_(sets),
        result_(value.element_count(), ColumnSets::kEmpty) {}

  Elements Apply() && {
    sets_.Spend(size());
    switch (value_.node().op) {
      case Op::kElementwise: Combine(); break;
      case Op::kBroadcast:
      case Op::kTranspose:
      case Op::kSlice: View(); break;
      case Op::kAssemble: Assemble(); break;
      case Op::kReduce: Reduce(); break;
      case Op::kGather: Gather(); break;
      case Op::kScatter: Scatter(); break;
      case Op::kMatmul: Matmul(); break;
      case Op::kReshape:
      case Op::kRestride:
      case Op::kAddProduct:
      case Op::kInput:
      case Op::kLiteral:
      case Op::kFull:
      case Op::kIota: throw GraphError(absl::InternalError("a source has no dependence to find"));
    }
    return std::move(result_);
  }

 private:
  int64_t size() const { return std::ssize(result_); }
  SetId At(int operand, int64_t position) const {
    return operands_[operand] == nullptr ? ColumnSets::kEmpty : (*operands_[operand])[position];
  }
  bool IsSet(int64_t position) const { return guide_->bytes[position] != 0; }

  void Combine() {
    const bool selects = value_.node().Is(Elementwise::kSelect);
    const int last = Count(operands_) - 1;
    for (int64_t i = 0; i < size(); ++i) {
      if (guide_ != nullptr && selects) {
        result_[i] = At(IsSet(i) ? 1 : 2, i);
      } else if (guide_ == nullptr || IsSet(i)) {
        result_[i] = sets_.Union(At(last - 1, i), At(last, i));
      }
    }
  }

  void View() {
    auto next = result_.begin();
    SourceOf(value_).ForEach([&](int64_t position) { *next++ = At(0, position); });
  }

  void Assemble() {
    for (int piece = 0; piece < Count(operands_); ++piece) {
      if (operands_[piece] == nullptr) continue;
      sets_.Spend(std::ssize(*operands_[piece]));
      auto next = operands_[piece]->begin();
      Box::At(value_.node().windows[piece], value_.operand(piece).shape(), value_.shape())
          .ForEach([&](int64_t position) {
            result_[position] = sets_.Union(result_[position], *next++);
          });
    }
  }

  void Reduce() {
    const Shape& whole = value_.operand(0).shape();
    const Box kept = {value_.shape(), RowMajorStrides(whole)};
    Box reduced = {Shape(whole.size(), 1), kept.strides};
    for (const int64_t axis : value_.node().axes) reduced.shape[axis] = whole[axis];
    auto next = result_.begin();
    kept.ForEach([&](int64_t first) {
      parts_.clear();
      reduced.ForEach([&](int64_t position) { parts_.push_back(At(0, first + position)); });
      *next++ = sets_.Union(parts_);
    });
  }

  void Gather() {
    const std::vector<int64_t> rows = guide_->ToIntegers();
    const int64_t width = size() / std::ssize(rows);
    auto next = result_.begin();
    for (const int64_t row : rows) {
      next = std::copy_n(operands_[0]->begin() + row * width, width, next);
    }
  }

  // Joins all of a row's updates at once: one by one, a histogram would take quadratic time.
  void Scatter() {
    if (operands_[0] != nullptr) result_ = *operands_[0];
    const std::vector<int64_t> rows = guide_->ToIntegers();
    const int64_t width = size() / value_.shape()[0];
    std::vector<int64_t> updates(rows.size());
    std::iota(updates.begin(), updates.end(), 0);
    std::sort(updates.begin(), updates.end(),
              [&](int64_t a, int64_t b) { return rows[a] < rows[b]; });
    for (auto first = updates.begin(); first != updates.end();) {
      const int64_t row = rows[*first];
      const auto end =
          std::find_if(first, updates.end(), [&](int64_t update) { return rows[update] != row; });
      for (int64_t j = 0; j < width; ++j) {
        parts_ = {result_[row * width + j]};
        for (auto update = first; update != end; ++update) {
          parts_.push_back(At(2, *update * width + j));
        }
        result_[row * width + j] = sets_.Union(parts_);
      }
      first = end;
    }
  }

  void Matmul() {
    const int64_t rows = value_.shape()[value_.rank() - 2];
    const int64_t columns = value_.shape().back();
    const int64_t inner = value_.operand(0).shape().back();
    const Factor left = {rows, inner, inner, 1};
    const Factor right = {columns, 1, inner, columns};
    const bool has_zeros = guide_ != nullptr && guide_->bytes.find('\0') != std::string::npos;
    for (int64_t matrix = 0; matrix < size() / (rows * columns); ++matrix) {
      SetId* const product = &result_[matrix * rows * columns];
      if (!has_zeros) {
        const Elements of_rows = WholeLines(0, left, matrix);
        const Elements of_columns = WholeLines(1, right, matrix);
        for (int64_t i = 0; i < rows * columns; ++i) {
          product[i] = sets_.Union(of_rows[i / columns], of_columns[i % columns]);
        }
      } else if (operands_[0] == nullptr) {
        ChosenLines(left, 1, right, matrix,
                    [&](int64_t i, int64_t j, SetId set) { product[i * columns + j] = set; });
      } else {
        ChosenLines(right, 0, left, matrix,
                    [&](int64_t j, int64_t i, SetId set) { product[i * columns + j] = set; });
      }
    }
  }

  Elements WholeLines(int operand, const Factor& factor, int64_t matrix) {
    Elements lines(factor.line_count, ColumnSets::kEmpty);
    if (operands_[operand] == nullptr) return lines;
    for (int64_t line = 0; line < factor.line_count; ++line) {
      parts_.clear();
      for (int64_t k = 0; k < factor.length; ++k) {
        parts_.push_back(At(operand, factor.Position(matrix, line, k)));
      }
      lines[line] = sets_.Union(parts_);
    }
    return lines;
  }

  // For each line of the constant factor and each of the other, what the former's zeros leave.
  template <typename Emit>
  void ChosenLines(const Factor& constant, int operand, const Factor& factor, int64_t matrix,
                   const Emit& emit) {
    std::vector<int64_t> chosen;
    for (int64_t chooser = 0; chooser < constant.line_count; ++chooser) {
      chosen.clear();
      for (int64_t k = 0; k < constant.length; ++k) {
        if (IsSet(constant.Position(matrix, chooser, k))) chosen.push_back(k);
      }
      for (int64_t line = 0; line < factor.line_count; ++line) {
        parts_.clear();
        for (const int64_t k : chosen) {
          parts_.push_back(At(operand, factor.Position(matrix, line, k)));
        }
        emit(chooser, line, sets_.Union(parts_));
      }
    }
  }

  Value value_;
  absl::Span<const Dependence> operands_;
  const HostTensor* guide_;
  ColumnSets& sets_;
  Elements result_;
  Elements parts_;
};

}  // namespace

Dependence DependenceOf(Value value, absl::Span<const Dependence> operands, const HostTensor* guide,
                        ColumnSets& sets) {
  if (value.element_count() == 0) return nullptr;
  const Op op = value.node().op;
  if (op == Op::kReshape || (op == Op::kElementwise && guide == nullptr)) {
    const auto is_present = [](const Dependence& operand) { return operand != nullptr; };
    const Dependence& first = *std::find_if(operands.begin(), operands.end(), is_present);
    const auto adds_nothing = [&](const Dependence& each) { return !each || each == first; };
    if (std::all_of(operands.begin(), operands.end(), adds_nothing)) return first;
  }
  return std::make_shared<const Elements>(Rules(value, operands, guide, sets).Apply());
}

}  // namespace gradwire::sparsity
