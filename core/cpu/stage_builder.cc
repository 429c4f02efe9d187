#include "core/cpu/stage_builder.h"

#include <algorithm>
#include <utility>

#include "core/base/math.h"

namespace gradwire::cpu {

using enum Operation::Kind;

int StageBuilder::NewRegister(DType dtype, int64_t elements) {
  // Some routines write up to a granule past their last element.
  const int64_t size_bytes = (elements + kGranule) * SizeBytes(dtype);
  program_.registers.push_back({.dtype = dtype, .size_bytes = size_bytes});
  return Count(program_.registers) - 1;
}

int StageBuilder::NewSplat(DType dtype) {
  program_.registers.push_back({.dtype = dtype, .size_bytes = kSplatBytes, .is_splat = true});
  return Count(program_.registers) - 1;
}

int StageBuilder::Emit(Operation operation) {
  return stage_.emplace_back(std::move(operation)).result;
}

int StageBuilder::Constant(DType dtype, Scalar value) {
  const DType lane_type = LaneType(dtype);
  const int result = NewSplat(lane_type);
  program_.registers[result].is_pinned = true;
  program_.once.push_back({.kind = kConstant,
                           .result = result,
                           .immediate = BitsOf(value, lane_type),
                           .repeat = FindRepeat(lane_type)});
  return result;
}

int StageBuilder::Splat(int row_values) {
  const DType dtype = TypeOf(row_values);
  return Emit({.kind = kSplat,
               .result = NewSplat(dtype),
               .operands = {row_values},
               .repeat = FindRepeat(dtype)});
}

int StageBuilder::Repeat(int row_values) {
  const DType dtype = TypeOf(row_values);
  return Emit({.kind = kRepeat,
               .result = NewRegister(dtype),
               .operands = {row_values},
               .repeat = FindRepeat(dtype)});
}

int StageBuilder::Position(const Access& access) {
  return Emit({.kind = kPosition,
               .result = NewRegister(DType::kInt64),
               .view = AddView(access, DType::kInt64)});
}

int StageBuilder::Map(Elementwise op, absl::Span<const int> operands, DType result_type) {
  const DType lane_type = op == Elementwise::kUniform ? result_type : TypeOf(operands.back());
  return Emit({.result = NewRegister(LaneType(result_type)),
               .operands = {operands.begin(), operands.end()},
               .elementwise = op,
               .map = FindMap(op, lane_type)});
}

int StageBuilder::Cast(int value, DType dtype) {
  const DType lane_type = LaneType(dtype);
  return Convert(Convert(Convert(value, lane_type), dtype), lane_type);
}

int StageBuilder::Convert(int value, DType dtype) {
  if (TypeOf(value) == dtype) return value;
  return Emit({.result = NewRegister(dtype),
               .operands = {value},
               .map = FindConversion(TypeOf(value), dtype)});
}

int StageBuilder::Expanded(int value) {
  if (!program_.registers[value].is_splat) return value;
  return Map(Elementwise::kCopy, {value}, TypeOf(value));
}

bool StageBuilder::IsMovable(int value) const {
  const auto has = [&](Operation::Kind kind) {
    return std::any_of(stage_.rbegin(), stage_.rend(), [&](const Operation& operation) {
      return operation.kind == kind && operation.result == value;
    });
  };
  return !program_.registers[value].is_pinned && has(kMap) && !has(kAim);
}

int StageBuilder::Movable(int value) {
  return IsMovable(value) ? value : Map(Elementwise::kCopy, {value}, TypeOf(value));
}

int StageBuilder::Spread(int value, int64_t rows) {
  Register& reg = program_.registers[value];
  reg.is_pinned = true;
  if (program_.tiling.is_narrow) return value;
  // The extra granule keeps the rows of a column out of each other's cache sets.
  const int64_t row_bytes =
      RoundUp(program_.tiling.span_columns + kGranule, kGranule) * SizeBytes(reg.dtype);
  reg.column_step_bytes = SizeBytes(reg.dtype);
  reg.row_step_bytes = rows > 1 ? row_bytes : 0;
  reg.size_bytes = rows * row_bytes;
  return value;
}

int StageBuilder::LoadPanel(const Access& access, DType dtype, Stage& before) {
  const int panel = Spread(NewRegister(dtype), program_.tiling.block_rows);
  before.push_back({.kind = kLoadPanel, .result = panel, .view = AddPanelViews(access, dtype)});
  return Convert(panel, LaneType(dtype));
}

void StageBuilder::StorePanel(int value, const Access& access, DType dtype, Stage& after) {
  const int panel = Spread(Movable(Convert(value, dtype)), program_.tiling.block_rows);
  after.push_back({.kind = kStorePanel, .operands = {panel}, .view = AddPanelViews(access, dtype)});
}

int StageBuilder::AddView(const Access& access, DType dtype, bool keeps_rows_apart) {
  program_.views.emplace_back(access, SizeBytes(dtype), kernel_.dims, axes_.begin, axes_.end,
                              keeps_rows_apart ? kernel_.row_rank : kNone);
  return Count(program_.views) - 1;
}

int StageBuilder::AddPanelViews(const Access& access, DType dtype) {
  const Access steps{.buffer = access.buffer, .strides = access.strides};
  program_.views.emplace_back(access, SizeBytes(dtype), kernel_.dims, 0, kernel_.row_rank);
  program_.views.emplace_back(steps, SizeBytes(dtype), kernel_.dims, kernel_.row_rank,
                              Count(kernel_.dims));
  return Count(program_.views) - 2;
}

void StageBuilder::AddIndex(Operation& operation, const Access& access, DType dtype, Index index) {
  operation.view = AddView(access, dtype, index.is_by_row);
  if (index.value == kNone) return;
  operation.operands.push_back(index.is_by_row ? index.value : Expanded(index.value));
  operation.immediate = index.stride;
  operation.has_row_index = index.is_by_row;
}

int StageBuilder::Load(const Access& access, DType dtype, Index index) {
  Operation load{.kind = kLoad, .result = NewRegister(dtype)};
  AddIndex(load, access, dtype, index);
  return Convert(Emit(std::move(load)), LaneType(dtype));
}

int StageBuilder::LoadRuns(const Access& access, DType dtype, const Access& indices,
                           int64_t index_stride) {
  const int view = AddView(access, dtype);
  AddView(indices, DType::kInt64);
  return Convert(Emit({.kind = kLoadRuns,
                       .result = NewRegister(dtype),
                       .view = view,
                       .immediate = index_stride}),
                 LaneType(dtype));
}

void StageBuilder::Store(int value, const Access& access, DType dtype) {
  const int stored = Expanded(Convert(value, dtype));
  const int view = AddView(access, dtype);
  if (capacity_ >= kGranule && program_.views[view].stride() == 1 && IsMovable(stored)) {
    stage_.insert(stage_.begin(), {.kind = kAim, .result = stored, .view = view});
  }
  Emit({.kind = kStore, .operands = {stored}, .view = view});
}

void StageBuilder::Scatter(Combiner combiner, int value, const Access& access, Index index) {
  Operation scatter{.kind = kScatter,
                    .operands = {Expanded(value)},
                    .reducer = &FindReducer(combiner, TypeOf(value))};
  AddIndex(scatter, access, TypeOf(value), index);
  Emit(std::move(scatter));
}

void StageBuilder::Reduce(Operation::Kind kind, Combiner combiner, int value, int into) {
  Emit({.kind = kind,
        .operands = {Expanded(value), into},
        .combiner = combiner,
        .reducer = &FindReducer(combiner, TypeOf(value))});
}

int StageBuilder::FoldRows(Combiner combiner, int value) {
  return Emit({.kind = kFoldRows,
               .result = NewRegister(TypeOf(value), program_.tiling.block_rows),
               .operands = {Expanded(value)},
               .reducer = &FindReducer(combiner, TypeOf(value))});
}

}  // namespace gradwire::cpu
