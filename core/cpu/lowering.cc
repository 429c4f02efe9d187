#include "core/cpu/lowering.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/cpu/stage_builder.h"

namespace gradwire::cpu {
namespace {

// Past this, a row's values no longer stay in the cache, and it is better to compute them again.
constexpr int64_t kMostKeptColumns = 32'768;
// In shorter rows, an index for each point is quicker than a copy for each row.
constexpr int64_t kMinRowIndexColumns = 8;
constexpr int64_t kMinGatheredRun = 32;

// Whether an instruction gives integers that are known to be small enough.
bool IsExactInFloat32(const Kernel& kernel, int i) {
  constexpr int64_t kLimit = int64_t{1} << std::numeric_limits<float>::digits;
  const Instruction* instruction = &kernel.instructions[i];
  if (instruction->kind == Instruction::Kind::kElementwise &&
      instruction->elementwise == Elementwise::kCheckIndex) {
    instruction = &kernel.instructions[instruction->operands[1]];  // Its size bounds it.
  }
  if (instruction->kind == Instruction::Kind::kConstant && IsInteger(instruction->dtype)) {
    return instruction->scalar.integer() >= -kLimit && instruction->scalar.integer() <= kLimit;
  }
  if (instruction->kind != Instruction::Kind::kPosition) return false;
  int64_t bound = std::abs(instruction->access.offset);
  for (int axis = 0; axis < Count(kernel.dims); ++axis) {
    bound += std::abs(instruction->access.strides[axis]) * (kernel.dims[axis] - 1);
  }
  return bound <= kLimit;
}

// A stage, and the registers in which it sees the instructions' values.
struct Scope {
  Varies level;
  StageBuilder builder;
  std::vector<int> values;
};

class Lowering {
 public:
  Lowering(const Kernel& kernel, const Tiling& tiling)
      : kernel_(kernel), tiling_(tiling), homes_(kernel.instructions.size()) {
    program_.tiling = tiling;
    ChooseLevels();
    OpenScopes();
  }

  TileProgram Run() && {
    for (int i = 0; i < Count(kernel_.instructions); ++i) {
      if (levels_[i] == Varies::kNever) Define(i, scopes_[kOnceScope]);
      if (levels_[i] == Varies::kByColumn) Define(i, scopes_[kColumnScope]);
    }
    for (int sweep = 0; sweep < sweeps_; ++sweep) {
      LowerRows(sweep);
      LowerTiles(sweep);
    }
    return std::move(program_);
  }

 private:
  static constexpr int kOnceScope = 0;
  static constexpr int kColumnScope = 1;
  static constexpr int kFirstSpanScope = 2;
  Scope& RowScope(int sweep) { return scopes_[3 + 2 * sweep]; }
  Scope& TileScope(int sweep) { return scopes_[4 + 2 * sweep]; }

  const Instruction& At(int i) const { return kernel_.instructions[i]; }
  bool IsRowReduce(int i) const { return At(i).kind == Instruction::Kind::kRowReduce; }
  // Such a gather reads an index for each run itself, and so knows which rows come next.
  bool GathersRuns(int i) const {
    if (At(i).kind != Instruction::Kind::kGather || levels_[i] != Varies::kByBoth) return false;
    return At(At(i).operands[0]).kind == Instruction::Kind::kLoad && !kernel_.dims.empty() &&
           kernel_.dims.back() >= kMinGatheredRun && At(i).access.strides.back() != 0;
  }
  bool IsRowSink(const Sink& sink) const {
    const bool has_columns =
        sink.kind == Sink::Kind::kScatter || sink.kind == Sink::Kind::kColumnReduce;
    return sink.once_per_row ||
           (tiling_.columns == 1 && !has_columns && !VariesByColumn(levels_[sink.value]));
  }

  void ChooseLevels() {
    const bool keeps_columns = tiling_.rows > (tiling_.is_narrow ? tiling_.block_rows : 1) &&
                               tiling_.span_columns <= kMostKeptColumns;
    for (int i = 0; i < Count(kernel_.instructions); ++i) {
      Varies level = At(i).varies;
      for (const int operand : At(i).operands) level = level | levels_[operand];
      if (level == Varies::kByColumn && !keeps_columns) level = Varies::kByBoth;
      levels_.push_back(IsRowReduce(i) ? Varies::kByRow : level);
      sweeps_ = std::max(sweeps_, At(i).sweep + 1);
    }
  }

  void OpenScopes() {
    const int64_t rank = Count(kernel_.dims);
    const Range row_axes{0, kernel_.row_rank};
    const auto open = [&](Varies level, Stage& stage, int64_t capacity, Range axes) {
      scopes_.push_back({level, StageBuilder(kernel_, program_, stage, capacity, axes),
                         std::vector<int>(kernel_.instructions.size(), kNone)});
    };
    program_.per_row.resize(sweeps_);
    program_.per_tile.resize(sweeps_);
    scopes_.reserve(3 + 2 * sweeps_);
    open(Varies::kNever, program_.once, 1, {});
    // Narrow tiles all repeat the columns alike, so the first one's values serve for the rest.
    open(Varies::kByColumn, program_.per_column, tiling_.tile_elements, {0, rank});
    open(Varies::kByRow, program_.first_span, tiling_.block_rows, row_axes);
    for (int sweep = 0; sweep < sweeps_; ++sweep) {
      open(Varies::kByRow, program_.per_row[sweep], tiling_.block_rows, row_axes);
      open(Varies::kByBoth, program_.per_tile[sweep], tiling_.tile_elements, {0, rank});
    }
  }

  void LowerRows(int sweep) {
    for (int i = 0; i < Count(kernel_.instructions); ++i) {
      if (levels_[i] == Varies::kByRow && At(i).sweep == sweep) Define(i, RowScope(sweep));
    }
    const bool has_one_span = tiling_.span_columns == tiling_.columns && tiling_.column_parts == 1;
    for (const Sink& sink : kernel_.sinks) {
      if (!IsRowSink(sink) || At(sink.value).sweep != sweep) continue;
      LowerSink(sink, has_one_span ? RowScope(sweep) : scopes_[kFirstSpanScope]);
    }
  }

  // Computes what this sweep's sinks and row reductions need, and nothing else.
  void LowerTiles(int sweep) {
    Scope& scope = TileScope(sweep);
    const int count = Count(kernel_.instructions);
    const auto is_due = [&](const Sink& sink) {
      return !IsRowSink(sink) && At(sink.value).sweep == sweep;
    };
    const auto is_reduced_now = [&](int i) { return IsRowReduce(i) && At(i).sweep == sweep + 1; };

    std::vector<bool> is_needed(count);
    for (const Sink& sink : kernel_.sinks) {
      if (is_due(sink)) is_needed[sink.value] = true;
      if (is_due(sink) && sink.index != kNone) is_needed[sink.index] = true;
    }
    for (int i = count - 1; i >= 0; --i) {
      is_needed[i] = is_needed[i] && levels_[i] == Varies::kByBoth && !IsWorthKeeping(i);
      if ((!is_needed[i] && !is_reduced_now(i)) || GathersRuns(i)) continue;
      for (const int operand : At(i).operands) is_needed[operand] = true;
    }

    for (int i = 0; i < count; ++i) {
      if (is_needed[i]) Define(i, scope);
      if (is_reduced_now(i)) StartRowReduction(i, sweep);
    }
    for (const Sink& sink : kernel_.sinks) {
      if (is_due(sink)) LowerSink(sink, scope);
    }
  }

  // Whether an earlier sweep has the value, and it costs more than one cheap step to get again.
  bool IsWorthKeeping(int i) const {
    if (homes_[i].scope == nullptr || tiling_.columns > kMostKeptColumns) return false;
    if (tiling_.is_narrow) return true;
    const Instruction& instruction = At(i);
    if (instruction.kind != Instruction::Kind::kElementwise) {
      return !instruction.access.strides.empty() && instruction.access.strides.back() != 1;
    }
    return InfoOf(instruction.elementwise).cost > 1 ||
           absl::c_any_of(instruction.operands, [&](int operand) {
             return levels_[operand] == Varies::kByBoth &&
                    At(operand).kind != Instruction::Kind::kLoad;
           });
  }

  int Pin(int value) {
    program_.registers[value].is_pinned = true;
    return value;
  }

  bool NeedsPanel(const Access& access, const Scope& scope) const {
    return tiling_.has_panels && scope.level == Varies::kByBoth && IsTransposed(kernel_, access);
  }

  void Define(int i, Scope& scope) {
    int value = Compute(i, scope);
    if (scope.level == Varies::kNever && !program_.registers[value].is_splat) {
      value = scope.builder.Splat(value);
    }
    scope.values[i] = value;
    homes_[i] = {&scope, value};
  }

  // The register in which `scope` sees an instruction that is defined there or in an earlier one.
  int Use(int i, Scope& scope) {
    if (scope.values[i] == kNone) scope.values[i] = Import(homes_[i], scope);
    return scope.values[i];
  }

  struct Home {
    Scope* scope = nullptr;
    int value = kNone;
    bool is_kept = false;
  };

  int Import(Home& home, Scope& scope) {
    const Varies level = home.scope->level;
    if (VariesByColumn(level) && !tiling_.is_narrow && !std::exchange(home.is_kept, true)) {
      const int64_t rows = level == Varies::kByBoth ? tiling_.block_rows : 1;
      StageBuilder& builder = home.scope->builder;
      home.value = builder.Spread(builder.Movable(home.value), rows);
    }
    Pin(home.value);
    const bool is_row_value = level == Varies::kByRow && !program_.registers[home.value].is_splat;
    if (!is_row_value || scope.level == Varies::kByRow || tiling_.columns == 1) return home.value;
    return tiling_.is_narrow ? scope.builder.Repeat(home.value) : scope.builder.Splat(home.value);
  }

  // Converts an instruction's value where it is defined, which is not in a tile.
  int UseAsFloat32(int i, Scope& scope) {
    Scope& origin = *homes_[i].scope;
    int value = origin.builder.Convert(homes_[i].value, DType::kFloat32);
    if (origin.level == Varies::kNever) value = origin.builder.Splat(value);
    Home home{&origin, value};
    return Import(home, scope);
  }

  StageBuilder::Index UseIndex(int i, int64_t stride, Scope& scope) {
    if (i == kNone) return {};
    const bool is_by_row = scope.level == Varies::kByBoth && !VariesByColumn(levels_[i]) &&
                           tiling_.columns >= kMinRowIndexColumns;
    return {is_by_row ? Pin(homes_[i].value) : Use(i, scope), stride, is_by_row};
  }

  int Compute(int i, Scope& scope) {
    const Instruction& instruction = At(i);
    StageBuilder& builder = scope.builder;
    switch (instruction.kind) {
      case Instruction::Kind::kConstant:
        return builder.Constant(instruction.dtype, instruction.scalar);
      case Instruction::Kind::kPosition: return builder.Position(instruction.access);
      case Instruction::Kind::kLoad:
        return NeedsPanel(instruction.access, scope)
                   ? builder.LoadPanel(instruction.access, instruction.dtype,
                                       program_.per_row.front())
                   : builder.Load(instruction.access, instruction.dtype, {});
      case Instruction::Kind::kGather:
        if (GathersRuns(i)) {
          return builder.LoadRuns(instruction.access, instruction.dtype,
                                  At(instruction.operands[0]).access, instruction.index_stride);
        }
        return builder.Load(instruction.access, instruction.dtype,
                            UseIndex(instruction.operands[0], instruction.index_stride, scope));
      case Instruction::Kind::kRowReduce:
        if (tiling_.is_narrow) return homes_[i].value;
        return builder.Movable(builder.Convert(homes_[i].value, LaneType(instruction.dtype)));
      case Instruction::Kind::kElementwise: break;
    }
    return ComputeElementwise(instruction, scope);
  }

  int ComputeElementwise(const Instruction& instruction, Scope& scope) {
    StageBuilder& builder = scope.builder;
    const Elementwise op = instruction.elementwise;
    // One-hot rows and triangular masks: as float32 they take half the lanes, and join strands.
    const bool compares_as_floats =
        IsComparison(op) && scope.level == Varies::kByBoth &&
        absl::c_all_of(instruction.operands, [&](int operand) {
          return levels_[operand] != Varies::kByBoth && IsExactInFloat32(kernel_, operand);
        });
    absl::InlinedVector<int, 3> operands;
    for (const int operand : instruction.operands) {
      operands.push_back(compares_as_floats ? UseAsFloat32(operand, scope) : Use(operand, scope));
    }

    if (instruction.dtype == DType::kBool &&
        (op == Elementwise::kCast || op == Elementwise::kNot)) {
      const int zero = builder.Constant(At(instruction.operands[0]).dtype, Scalar());
      return builder.Map(op == Elementwise::kCast ? Elementwise::kNotEqual : Elementwise::kEqual,
                         {operands[0], zero}, DType::kBool);
    }
    if (op == Elementwise::kCast && instruction.dtype == DType::kFloat32 &&
        At(instruction.operands[0]).dtype == DType::kBool) {
      // Unlike a conversion, this joins a strand.
      const auto number = [&](double x) {
        return builder.Constant(DType::kFloat32, Scalar::Of(DType::kFloat32, x));
      };
      return builder.Map(Elementwise::kSelect, {operands[0], number(1), number(0)},
                         DType::kFloat32);
    }
    if (op == Elementwise::kCast) return builder.Cast(operands[0], instruction.dtype);
    if (op != Elementwise::kCheckIndex) return builder.Map(op, operands, instruction.dtype);
    return builder.Emit({.kind = Operation::Kind::kCheckIndex,
                         .result = builder.NewRegister(DType::kInt64),
                         .operands = operands,
                         .immediate = instruction.site});
  }

  // Leaves the totals as the instruction's home, for the next row stage to pick up.
  void StartRowReduction(int i, int sweep) {
    const Instruction& instruction = At(i);
    StageBuilder& tiles = TileScope(sweep).builder;
    const int value = Use(instruction.operands[0], TileScope(sweep));
    if (tiling_.is_narrow) {
      homes_[i].value = Pin(tiles.FoldRows(instruction.combiner, value));
      return;
    }
    StageBuilder& rows = RowScope(sweep).builder;
    const DType wide = WideType(instruction.dtype);
    const int identity =
        rows.Constant(wide, Scalar::Identity(instruction.combiner, instruction.dtype));
    const int totals = Pin(rows.Expanded(identity));
    program_.registers[totals].row_step_bytes = SizeBytes(wide);
    tiles.Reduce(Operation::Kind::kFold, instruction.combiner, value, totals);
    homes_[i].value = totals;
  }

  void LowerSink(const Sink& sink, Scope& scope) {
    StageBuilder& builder = scope.builder;
    const int value = Use(sink.value, scope);
    const DType dtype = At(sink.value).dtype;
    if (sink.kind == Sink::Kind::kStore && NeedsPanel(sink.access, scope)) {
      builder.StorePanel(value, sink.access, dtype, program_.block_end);
    } else if (sink.kind == Sink::Kind::kStore) {
      builder.Store(value, sink.access, dtype);
    } else if (sink.kind == Sink::Kind::kAccumulate && dtype != LaneType(dtype)) {
      const int old = builder.Load(sink.access, dtype, {});
      const Elementwise add = dtype == DType::kBool ? Elementwise::kOr : Elementwise::kAdd;
      builder.Store(builder.Map(add, {old, value}, dtype), sink.access, dtype);
    } else if (sink.kind == Sink::Kind::kAccumulate) {
      builder.Scatter(Combiner::kSum, value, sink.access, {});
    } else if (sink.kind == Sink::Kind::kScatter) {
      builder.Scatter(sink.combiner, value, sink.access,
                      UseIndex(sink.index, sink.index_stride, scope));
    } else {
      LowerReduction(sink, value, builder);
    }
  }

  void LowerReduction(const Sink& sink, int value, StageBuilder& builder) {
    const DType dtype = At(sink.value).dtype;
    Reduction reduction{.buffer = sink.access.buffer,
                        .dtype = dtype,
                        .combiner = sink.combiner,
                        .copies = tiling_.parts(),
                        .partials_offset_bytes = program_.partials_bytes};
    if (sink.kind == Sink::Kind::kColumnReduce) {
      reduction.total = builder.Spread(builder.NewRegister(WideType(dtype)), 1);
      reduction.subtotal = builder.Spread(builder.NewRegister(LaneType(dtype)), 1);
      reduction.copies = tiling_.row_parts;
      reduction.width = tiling_.columns;
      builder.Reduce(Operation::Kind::kCombine, sink.combiner, value, reduction.subtotal);
    } else {
      reduction.total = Pin(builder.NewRegister(WideType(dtype), 1));
      builder.Reduce(Operation::Kind::kFold, sink.combiner, value, reduction.total);
    }
    if (reduction.copies > 1) {
      program_.partials_bytes += reduction.copies * reduction.width * SizeBytes(WideType(dtype));
    }
    program_.reductions.push_back(reduction);
  }

  const Kernel& kernel_;
  const Tiling tiling_;
  TileProgram program_;
  int sweeps_ = 1;
  std::vector<Varies> levels_;  // Of each instruction: which stage computes it.
  std::vector<Home> homes_;     // Of each instruction: where it was last computed.
  std::vector<Scope> scopes_;
};

}  // namespace

TileProgram Lower(const Kernel& kernel, const Tiling& tiling) {
  return Lowering(kernel, tiling).Run();
}

}  // namespace gradwire::cpu
