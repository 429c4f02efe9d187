#include "core/compiler/kernel_builder.h"

#include <algorithm>
#include <utility>

#include "core/base/math.h"

namespace gradwire {

KernelBuilder::KernelBuilder(Shape shape, const std::optional<Layout>& rows)
    : shape_(std::move(shape)) {
  const int rank = Count(shape_);
  const Dims row_strides = rows ? rows->StridesFor(shape_).value() : Dims();
  const auto is_row_axis = [&](int axis) {
    return rows ? row_strides[axis] != 0 : axis < rank - 1;
  };
  for (const bool of_rows : {true, false}) {
    for (int axis = 0; axis < rank; ++axis) {
      if (is_row_axis(axis) != of_rows) continue;
      order_.push_back(axis);
      kernel_.dims.push_back(shape_[axis]);
      if (of_rows) ++kernel_.row_rank;
    }
  }
}

Access KernelBuilder::AccessTo(int buffer, const Layout& layout) const {
  const Dims strides = layout.StridesFor(shape_).value();
  Access access{.buffer = buffer, .offset = layout.offset()};
  for (const int64_t axis : order_) access.strides.push_back(strides[axis]);
  return access;
}

int KernelBuilder::Add(Instruction instruction) {
  for (int dim = 0; dim < Count(instruction.access.strides); ++dim) {
    if (instruction.access.strides[dim] == 0) continue;
    instruction.varies =
        instruction.varies | (dim < kernel_.row_rank ? Varies::kByRow : Varies::kByColumn);
  }
  for (const int operand : instruction.operands) {
    instruction.varies = instruction.varies | kernel_.instructions[operand].varies;
    instruction.sweep = std::max(instruction.sweep, kernel_.instructions[operand].sweep);
  }
  if (instruction.kind == Instruction::Kind::kRowReduce) {
    instruction.varies = Varies::kByRow;
    ++instruction.sweep;
  }

  // Kernels have a size cap, so a plain search is quick enough.
  auto& all = kernel_.instructions;
  const auto position = std::find(all.begin(), all.end(), instruction) - all.begin();
  if (position == Count(all)) all.push_back(std::move(instruction));
  return static_cast<int>(position);
}

}  // namespace gradwire
