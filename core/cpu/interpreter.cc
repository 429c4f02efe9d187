#include "core/cpu/interpreter.h"

#include <algorithm>
#include <array>
#include <exception>
#include <tuple>

#include "core/base/math.h"
#include "hwy/cache_control.h"

namespace gradwire::cpu {
namespace {

// A shorter one would be mostly parts of cache lines, which go through the caches.
constexpr int64_t kMinStreamedRun = 256;

// A subtotal takes about this many additions before it moves to the wide total.
constexpr int64_t kFlushInterval = 64;

// A kernel that stores nothing can have 2^40 points, and take hours.
constexpr int kStagesBetweenChecks = 512;

struct Abandoned {};

class Interpreter {
 public:
  Interpreter(const TileProgram& program, int part, const RunMemory& memory, std::byte* scratch,
              SharedJob& job)
      : program_(program),
        tiling_(program.tiling),
        part_(part),
        memory_(memory),
        scratch_(scratch),
        job_(job),
        table_(reinterpret_cast<Operand*>(scratch)) {
    for (int id = 0; id < Count(program.registers); ++id) {
      table_[id] = {StorageOf(id), program.registers[id].is_splat ? 0 : -1};
    }
  }

  std::optional<IndexFault> Run() {
    RunStage(program_.once, 0, 1);
    ForEachTotals(false, &Totals::Reset);
    const Range rows = tiling_.RowsOf(part_);
    const Range columns = tiling_.ColumnsOf(part_);
    for (int64_t column = columns.begin; column < columns.end; column += tiling_.span_columns) {
      span_ = {column, std::min(columns.end, column + tiling_.span_columns)};
      RunSpan(rows);
    }
    ForEachTotals(false, &Totals::Deliver, part_, memory_);
    if (program_.streams) hwy::FlushStream();
    return fault_;
  }

 private:
  template <typename Method, typename... Arguments>
  void ForEachTotals(bool by_column, Method method, const Arguments&... arguments) const {
    for (const Reduction& reduction : program_.reductions) {
      if (reduction.is_by_column() != by_column) continue;
      (Totals(program_, reduction, scratch_, span_).*method)(arguments...);
    }
  }

  void RunSpan(Range rows) {
    ForEachTotals(true, &Totals::Reset);
    RunTiles(program_.per_column, {0, tiling_.is_narrow ? tiling_.block_rows : 1});
    int64_t additions = 0;
    for (int64_t row = rows.begin; row < rows.end; row += tiling_.block_rows) {
      if (additions >= kFlushInterval) {
        ForEachTotals(true, &Totals::Flush);
        additions = 0;
      }
      RunBlock({row, std::min(rows.end, row + tiling_.block_rows)});
      additions += tiling_.is_narrow ? 1 : tiling_.block_rows;
    }
    ForEachTotals(true, &Totals::Deliver, part_, memory_);
  }

  void RunBlock(Range block) {
    for (int sweep = 0; sweep < Count(program_.per_row); ++sweep) {
      RunRows(program_.per_row[sweep], block);
      RunTiles(program_.per_tile[sweep], block);
    }
    RunRows(program_.block_end, block);
    if (span_.begin == 0) RunRows(program_.first_span, block);
  }

  void RunRows(const Stage& stage, Range block) {
    if (stage.empty()) return;
    MoveTo(0, 0);
    RunStage(stage, block.begin, block.size());
  }

  void RunTiles(const Stage& stage, Range block) {
    if (stage.empty()) return;
    if (tiling_.is_narrow) {
      RunStage(stage, block.begin * tiling_.columns, block.size() * tiling_.columns);
      return;
    }
    for (int64_t row = block.begin; row < block.end; ++row) {
      for (int64_t column = span_.begin; column < span_.end; column += tiling_.tile_elements) {
        MoveTo(row - block.begin, column - span_.begin);
        RunStage(stage, row * tiling_.columns + column,
                 std::min(tiling_.tile_elements, span_.end - column));
      }
    }
  }

  void MoveTo(int64_t row_in_block, int64_t column_in_span) {
    row_in_block_ = row_in_block;
    for (const int id : program_.moving_registers) {
      const Register& reg = program_.registers[id];
      table_[id].data = StorageOf(id) + row_in_block * reg.row_step_bytes +
                        column_in_span * reg.column_step_bytes;
    }
  }

  void RunStage(const Stage& stage, int64_t start, int64_t count) {
    if (++stages_ % kStagesBetweenChecks == 0 && !job_.Check().ok()) throw Abandoned();
    start_ = start;
    count_ = count;
    for (const Operation& operation : stage) Execute(operation);
  }

  void Execute(const Operation& operation) {
    using enum Operation::Kind;
    const auto operand = [&](int position) { return table_[operation.operands[position]].data; };
    const auto result = [&] { return table_[operation.result].data; };
    switch (operation.kind) {
      case kMap: return operation.map(OperandsOf(operation).data(), result(), count_);
      case kStrand: return run_strand_(operation.links.data(), table_, count_);
      case kCheckIndex: return CheckIndex(operation);
      case kConstant:
        return Splat(operation, reinterpret_cast<const std::byte*>(&operation.immediate), 0);
      case kSplat: return Splat(operation, operand(0), row_in_block_);
      case kRepeat:
        return operation.repeat(operand(0), result(), count_ / tiling_.columns, tiling_.columns);
      case kPosition: return Position(operation);
      case kLoad: return Load(operation);
      case kLoadRuns: return LoadRuns(operation);
      case kAim: return Aim(operation);
      case kLookAhead: return LookAhead(operation);
      case kStore: return Store(operation);
      case kLoadPanel: return PanelOf(operation, operation.result).Read(BaseOf(ViewOf(operation)));
      case kStorePanel:
        return PanelOf(operation, operation.operands[0]).Write(BaseOf(ViewOf(operation)));
      case kScatter: return Scatter(operation);
      case kCombine: return operation.reducer->combine(operand(0), count_, operand(1), 1);
      case kFold: return operation.reducer->fold(operand(0), count_, operand(1));
      case kFoldSquares:
      case kKeepIf: std::terminate();
      case kFoldRows:
        return operation.reducer->fold_rows(operand(0), count_ / tiling_.columns, tiling_.columns,
                                            result());
    }
  }

  std::byte* StorageOf(int id) const { return scratch_ + program_.registers[id].offset_bytes; }
  const View& ViewOf(const Operation& operation) const { return program_.views[operation.view]; }
  std::byte* BaseOf(const View& view) const { return memory_.buffers[view.buffer()]; }
  std::byte* AddressOf(const View& view, int64_t position) const {
    return BaseOf(view) + view.OffsetOf(position) * view.element_bytes();
  }

  Panel PanelOf(const Operation& operation, int id) const {
    const Register& reg = program_.registers[id];
    return {.row_view = ViewOf(operation),
            .column_view = program_.views[operation.view + 1],
            .rows = {start_, start_ + count_},
            .columns = span_,
            .values = StorageOf(id),
            .row_step =
                tiling_.is_narrow ? tiling_.columns : reg.row_step_bytes / SizeBytes(reg.dtype)};
  }

  std::array<Operand, 3> OperandsOf(const Operation& operation) const {
    std::array<Operand, 3> operands;
    for (int i = 0; i < Count(operation.operands); ++i) operands[i] = table_[operation.operands[i]];
    return operands;
  }

  const int64_t* IndicesOf(const Operation& operation) const {
    return table_[operation.operands.back()].At<int64_t>(0);
  }

  // How far a row index moves the row in which the tile's point number `point` lies.
  int64_t RowShiftBytes(const Operation& operation, int64_t point) const {
    if (!operation.has_row_index) return 0;
    const int64_t row = tiling_.is_narrow ? point / tiling_.columns : row_in_block_;
    return *table_[operation.operands.back()].At<int64_t>(row) * operation.immediate *
           ViewOf(operation).element_bytes();
  }

  void Splat(const Operation& operation, const std::byte* values, int64_t position) const {
    const bool is_wide = SizeBytes(program_.registers[operation.result].dtype) == 8;
    operation.repeat(values + position * (is_wide ? 8 : 4), table_[operation.result].data, 1,
                     is_wide ? kSplatBytes / 8 : kSplatBytes / 4);
  }

  void CheckIndex(const Operation& operation) {
    const std::array<Operand, 3> operands = OperandsOf(operation);
    const int64_t point =
        FindIndexCheck()(operands.data(), table_[operation.result].At<int64_t>(0), count_);
    if (point < 0) return;
    const auto element = [&](const Operand& operand) { return *operand.At<int64_t>(point); };
    KeepEarliest(fault_, {.site = static_cast<int32_t>(operation.immediate),
                          .index = element(operands[0]),
                          .position = element(operands[2])});
  }

  void Position(const Operation& operation) const {
    auto* positions = table_[operation.result].At<int64_t>(0);
    const View& view = ViewOf(operation);
    const int64_t stride = view.stride();
    view.ForEachRun(start_, count_, [=](int64_t offset, int64_t done, int64_t length) {
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) positions[done + i] = offset + i * stride;
    });
  }

  void Load(const Operation& operation) {
    const View& view = ViewOf(operation);
    std::byte*& result = table_[operation.result].data;
    result = StorageOf(operation.result);
    if (!operation.operands.empty() && !operation.has_row_index) {
      view.Gather(BaseOf(view), start_, count_, IndicesOf(operation), operation.immediate, result);
    } else if (view.IsContiguous(start_, count_)) {
      result = AddressOf(view, start_) + RowShiftBytes(operation, 0);
    } else {
      const int64_t piece = operation.has_row_index ? std::min(tiling_.columns, count_) : count_;
      for (int64_t done = 0; done < count_; done += piece) {
        view.Read(BaseOf(view) + RowShiftBytes(operation, done), start_ + done, piece,
                  result + done * view.element_bytes());
      }
    }
  }

  void LoadRuns(const Operation& operation) const {
    const View& view = ViewOf(operation);
    const View& indices = program_.views[operation.view + 1];
    view.GatherRuns(BaseOf(view), start_, count_, indices,
                    reinterpret_cast<const int64_t*>(BaseOf(indices)), operation.immediate,
                    table_[operation.result].data);
  }

  void Aim(const Operation& operation) {
    const View& view = ViewOf(operation);
    const bool fits = count_ % kGranule == 0 && view.IsContiguous(start_, count_);
    table_[operation.result].data = fits ? AddressOf(view, start_) : StorageOf(operation.result);
  }

  void LookAhead(const Operation& operation) {
    const int64_t last_start = tiling_.rows * tiling_.columns - count_;
    table_[operation.result].data =
        AddressOf(ViewOf(operation), std::min(start_ + operation.immediate, last_start));
  }

  void Store(const Operation& operation) const {
    const View& view = ViewOf(operation);
    const std::byte* values = table_[operation.operands[0]].data;
    std::byte* place = AddressOf(view, start_);
    if (values == place) return;
    if (program_.streams && count_ >= kMinStreamedRun && view.IsContiguous(start_, count_))
      return CopyPastCaches(values, place, count_ * view.element_bytes());
    view.Write(BaseOf(view), start_, count_, values);
  }

  void Scatter(const Operation& operation) const {
    const View& view = ViewOf(operation);
    const std::byte* values = table_[operation.operands[0]].data;
    const bool has_point_index = operation.operands.size() > 1 && !operation.has_row_index;
    view.ForEachRun(start_, count_, [&](int64_t offset, int64_t done, int64_t length) {
      const std::byte* from = values + done * view.element_bytes();
      std::byte* to = BaseOf(view) + offset * view.element_bytes();
      if (has_point_index) {
        operation.reducer->scatter(from, length, to, view.stride(), IndicesOf(operation) + done,
                                   operation.immediate);
      } else {
        operation.reducer->combine(from, length, to + RowShiftBytes(operation, done),
                                   view.stride());
      }
    });
  }

  const TileProgram& program_;
  const Tiling& tiling_;
  const int part_;
  const RunMemory& memory_;
  std::byte* const scratch_;
  SharedJob& job_;
  Operand* const table_;  // Where each register is just now.
  const StrandRoutine run_strand_ = FindStrand();

  int64_t stages_ = 0;
  Range span_;
  int64_t row_in_block_ = 0;
  // The points of the current stage's run, numbered as its views number them.
  int64_t start_ = 0;
  int64_t count_ = 0;
  std::optional<IndexFault> fault_;
};

}  // namespace

std::optional<IndexFault> RunPart(const TileProgram& program, int part, const RunMemory& memory,
                                  std::byte* scratch, SharedJob& job) {
  try {
    return Interpreter(program, part, memory, scratch, job).Run();
  } catch (const Abandoned&) {
    return std::nullopt;
  }
}

void KeepEarliest(std::optional<IndexFault>& earliest, const IndexFault& fault) {
  if (!earliest ||
      std::tie(fault.site, fault.position) < std::tie(earliest->site, earliest->position)) {
    earliest = fault;
  }
}

}  // namespace gradwire::cpu
