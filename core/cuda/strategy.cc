#include "core/cuda/strategy.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/base/math.h"

namespace gradwire::cuda {
namespace {

// Of 255, leaving room for addresses and for the insides of math functions.
constexpr int kValueRegisters = 112;
// Beyond this much work for each thread, more lanes only make the code larger.
constexpr int kMaxUnrolledCost = 2400;
constexpr int kLongFunctionCost = 20;
constexpr int kMaxInlinedLongFunctions = 16;
constexpr int kMaxPacks = 4;
// Rows in a block that reduces columns: taller blocks leave fewer partial results.
constexpr int kMinHeight = 8;
// Columns in a block that transposes, so that accesses down the rows fill their sectors too.
constexpr int kTransposingColumns = 32;
constexpr int64_t kMaxBlocksY = 65535;

// The most blocks for each multiprocessor, chosen by timing on an H100. Many short blocks are
// fastest, but each block of a reduction leaves partial results to be read back.
constexpr int kPlainBlocks = 1024;
constexpr int kReducingBlocks = 16;
constexpr int kRowAndColumnBlocks = 2;

bool HasSink(const Kernel& kernel, Sink::Kind kind) {
  return std::any_of(kernel.sinks.begin(), kernel.sinks.end(),
                     [&](const Sink& sink) { return sink.kind == kind; });
}

template <typename Visit>
void ForEachAccess(const Kernel& kernel, const Visit& visit) {
  for (const Instruction& each : kernel.instructions) {
    if (!each.access.strides.empty()) visit(each.access, each.dtype);
  }
  for (const Sink& sink : kernel.sinks) visit(sink.access, kernel.instructions[sink.value].dtype);
}

int64_t LargestOffset(const Kernel& kernel) {
  int64_t largest = std::max(kernel.rows(), kernel.columns());
  ForEachAccess(kernel, [&](const Access& access, DType /*dtype*/) {
    int64_t reach = 0;
    for (int dim = 0; dim < Count(kernel.dims); ++dim) {
      reach += std::abs(access.strides[dim]) * (kernel.dims[dim] - 1);
    }
    largest = std::max(largest, reach);
  });
  return largest;
}

// How many columns one thread can work on at once, going by registers and code size.
int AffordableColumns(const Kernel& kernel) {
  const int count = Count(kernel.instructions);
  std::vector<int> last_use(count);
  int cost = 1;
  for (int i = 0; i < count; ++i) {
    const Instruction& each = kernel.instructions[i];
    // What depends on the column alone is kept for the whole loop over rows.
    last_use[i] = each.varies == Varies::kByColumn && kernel.rows() > 1 ? count - 1 : i;
    for (const int operand : each.operands) last_use[operand] = std::max(last_use[operand], i);
    if (!VariesByColumn(each.varies)) continue;
    const int unit =
        each.kind == Instruction::Kind::kElementwise ? InfoOf(each.elementwise).cost : 1;
    cost += each.dtype == DType::kFloat64 && unit > 1 ? 4 * unit : unit;
  }

  const auto registers_of = [&](int i) { return SizeBytes(kernel.instructions[i].dtype) / 8 + 1; };
  int live = 0;
  for (const Sink& sink : kernel.sinks) {
    if (sink.kind == Sink::Kind::kColumnReduce) live += registers_of(sink.value);
  }
  int peak = 1;
  std::vector<int> freed(count);
  for (int i = 0; i < count; ++i) {
    if (VariesByColumn(kernel.instructions[i].varies)) {
      live += registers_of(i);
      freed[last_use[i]] += registers_of(i);
    }
    peak = std::max(peak, live);
    live -= freed[i];
  }
  const int columns = std::min(kValueRegisters / peak, kMaxUnrolledCost / cost);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(columns, 1))));
}

// Enough for 128-bit accesses to the narrowest contiguous type of two bytes or more.
int LanesForFullAccesses(const Kernel& kernel) {
  int lanes = 2;
  ForEachAccess(kernel, [&](const Access& access, DType dtype) {
    if (access.buffer < 0 || access.strides.back() != 1) return;
    lanes = std::max(lanes, SizeBytes(dtype) == 1 ? 4 : 16 / SizeBytes(dtype));
  });
  return lanes;
}

// Whether some access is contiguous down the rows, and scattered across the columns.
bool Transposes(const Kernel& kernel) {
  if (kernel.row_rank == 0 || kernel.row_rank == Count(kernel.dims)) return false;
  bool transposes = false;
  ForEachAccess(kernel, [&](const Access& access, DType /*dtype*/) {
    transposes |= access.buffer >= 0 && access.strides[kernel.row_rank - 1] == 1 &&
                  std::abs(access.strides.back()) > 1;
  });
  return transposes;
}

void ShapeTiles(const Kernel& kernel, const CodegenOptions& options, Strategy& strategy) {
  const bool reduces_columns = HasSink(kernel, Sink::Kind::kColumnReduce);
  const bool reduces = reduces_columns || HasSink(kernel, Sink::Kind::kTotalReduce);
  const int64_t packs = CeilDiv(kernel.columns(), strategy.lanes);
  const int wanted_height = Transposes(kernel)
                                ? kBlockThreads * strategy.lanes / kTransposingColumns
                            : reduces_columns ? kMinHeight
                                              : 1;
  const int min_height = PowerOfTwoFor(kernel.rows(), 1, wanted_height);
  strategy.width =
      strategy.is_serial ? kBlockThreads : PowerOfTwoFor(packs, 1, kBlockThreads / min_height);
  const int64_t blocks =
      int64_t{options.multiprocessors} * (reduces ? kReducingBlocks : kPlainBlocks);
  strategy.blocks_x = std::min(CeilDiv(packs, strategy.width), blocks);
  if (strategy.is_serial) return;
  strategy.blocks_y = std::min(
      {CeilDiv(kernel.rows(), strategy.height()), blocks / strategy.blocks_x, kMaxBlocksY});
}

void ShapeRows(const Kernel& kernel, const CodegenOptions& options, int max_packs,
               Strategy& strategy) {
  const int64_t packs = kernel.columns() / strategy.lanes;
  // One warp for a row needs no barrier, so a thread takes more packs before a row takes more
  // warps.
  strategy.width = packs <= 32 ? PowerOfTwoFor(packs, 1, 32)
                               : PowerOfTwoFor(CeilDiv(packs, max_packs), 32, kBlockThreads);
  const bool fits = packs <= int64_t{strategy.width} * max_packs;
  strategy.kind = fits ? Strategy::Kind::kResidentRows : Strategy::Kind::kStreamedRows;
  strategy.packs = fits ? static_cast<int>(CeilDiv(packs, strategy.width)) : 1;
  const int blocks = HasSink(kernel, Sink::Kind::kColumnReduce)  ? kRowAndColumnBlocks
                     : HasSink(kernel, Sink::Kind::kTotalReduce) ? kReducingBlocks
                                                                 : kPlainBlocks;
  strategy.blocks_x = std::min(CeilDiv(kernel.rows(), strategy.height()),
                               int64_t{options.multiprocessors} * blocks);
}

}  // namespace

bool IsLongFunction(const Instruction& instruction) {
  return instruction.kind == Instruction::Kind::kElementwise &&
         InfoOf(instruction.elementwise).cost >= kLongFunctionCost;
}

int PowerOfTwoFor(int64_t count, int low, int high) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, low, high))));
}

Strategy ChooseStrategy(const Kernel& kernel, const CodegenOptions& options) {
  Strategy strategy;
  strategy.is_wide = LargestOffset(kernel) > options.max_32_bit_offset;
  strategy.outlines_long_functions =
      std::count_if(kernel.instructions.begin(), kernel.instructions.end(), IsLongFunction) >
      kMaxInlinedLongFunctions;
  const int affordable = AffordableColumns(kernel);
  if (HasSink(kernel, Sink::Kind::kScatter)) {
    const Sink& sink = kernel.sinks[0];
    strategy.is_serial = options.deterministic && sink.combiner == Combiner::kSum &&
                         IsFloat(kernel.instructions[sink.value].dtype);
  } else if (Count(kernel.dims) > kernel.row_rank) {
    strategy.lanes = std::min(LanesForFullAccesses(kernel), affordable);
    strategy.has_tail = Count(kernel.dims) == 1 && strategy.lanes > 1;
    while (!strategy.has_tail && kernel.dims.back() % strategy.lanes != 0) strategy.lanes /= 2;
  }
  if (kernel.has_row_reduction()) {
    ShapeRows(kernel, options, std::min(affordable / strategy.lanes, kMaxPacks), strategy);
  } else {
    ShapeTiles(kernel, options, strategy);
  }
  return strategy;
}

Strategy ChooseMemberStrategy(const Kernel& kernel, const CodegenOptions& options,
                              int64_t max_blocks) {
  Strategy strategy = ChooseStrategy(kernel, options);
  strategy.is_member = true;
  // Every loop strides by its grid, so any smaller one will do.
  strategy.blocks_x = std::min(strategy.blocks_x, max_blocks);
  strategy.blocks_y = std::min(strategy.blocks_y, max_blocks / strategy.blocks_x);
  return strategy;
}

}  // namespace gradwire::cuda
