// A kernel in the form that the interpreter runs: stages of operations on registers, where each
// register holds a whole tile's values, or a block's row values, in a thread's scratch memory.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/compiler/plan.h"
#include "core/cpu/simd/routines.h"
#include "core/cpu/simd/strand.h"
#include "core/cpu/tiling.h"
#include "core/cpu/view.h"

namespace gradwire::cpu {

inline constexpr int kNone = -1;
inline constexpr int64_t kCacheLineBytes = 64;

struct Register {
  DType dtype = DType::kFloat32;
  int64_t size_bytes = 0;
  bool is_splat = false;
  // Whether it is used outside one run of one stage. Others share memory once they are dead.
  bool is_pinned = false;
  // A register that holds more than one tile shows each tile its own piece. These are the steps
  // for each row of the block and each column of the span.
  int64_t row_step_bytes = 0;
  int64_t column_step_bytes = 0;
  int64_t offset_bytes = 0;  // In the scratch memory.

  bool moves() const { return row_step_bytes != 0 || column_step_bytes != 0; }
};

struct Operation {
  enum class Kind : uint8_t {
    kMap,         // result = map(operands...), which does `elementwise`.
    kStrand,      // Runs `links`. `immediate` is roughly the work for one point.
    kCheckIndex,  // `immediate` is the site.
    kConstant,    // Fills a splat with the bits in `immediate`.
    kSplat,       // Fills a splat with the current row's element of operands[0].
    kRepeat,      // Gives each point of a narrow tile its row's element of operands[0].
    kPosition,    // The offsets of `view`.
    // Reads `view`, or just points the result at it. Any operand is an index, with a stride of
    // `immediate`.
    kLoad,
    // Reads `view`, moved by the indices that the next view gives, with a stride of `immediate`.
    kLoadRuns,
    // Points the result at `view` where it can, so that a later operation computes straight into
    // the buffer, and kStore has nothing left to do.
    kAim,
    kLookAhead,    // Points the result at `view`, `immediate` points on, for prefetching.
    kStore,        // Writes operands[0] to `view`.
    kLoadPanel,    // Copies the current block into the result. `view` has rows, the next columns.
    kStorePanel,   // Copies operands[0] to the current block, likewise.
    kScatter,      // Combines operands[0] into `view`. Any other operand is an index, as in kLoad.
    kCombine,      // Combines operands[0] into the register operands[1], element by element.
    kFold,         // Combines all of operands[0] into the one wide element of operands[1].
    kFoldSquares,  // Adds the float64 squares of float32 operands[0] likewise. Only strands run it.
    // operands[2] where the comparison `elementwise` of the others holds, else 0. Only strands run
    // it.
    kKeepIf,
    kFoldRows,  // Reduces each row of a narrow tile.
  };

  Kind kind = Kind::kMap;
  int result = kNone;
  absl::InlinedVector<int, 3> operands;

  Elementwise elementwise = Elementwise::kCast;
  Combiner combiner = Combiner::kSum;
  bool has_row_index = false;  // The index has one element for each row, not for each point.
  int view = kNone;
  int64_t immediate = 0;
  MapRoutine map = nullptr;
  RepeatRoutine repeat = nullptr;
  const Reducer* reducer = nullptr;
  std::vector<Link> links;
};

using Stage = std::vector<Operation>;

// A column or total reduction, which goes on over many blocks and parts.
struct Reduction {
  int buffer = kNone;
  DType dtype = DType::kFloat32;
  Combiner combiner = Combiner::kSum;
  int total = kNone;  // A register of the wide type.
  // Of a column reduction: a register that gathers a few rows at a time, in the lane type.
  int subtotal = kNone;
  // Where several parts share an element, each leaves a copy of the totals in the run's partials.
  int copies = 1;
  int64_t width = 1;
  int64_t partials_offset_bytes = 0;

  bool is_by_column() const { return subtotal != kNone; }
};

struct TileProgram {
  Tiling tiling;
  // Whether results go straight to memory, which spares reading what they overwrite.
  bool streams = false;
  std::vector<Register> registers;
  std::vector<int> moving_registers;
  std::vector<View> views;
  std::vector<Reduction> reductions;

  Stage once;        // For each part.
  Stage per_column;  // For each span.
  // For each block: per_row[0], then per_tile[0] on all its tiles, then per_row[1], and so on.
  std::vector<Stage> per_row;
  std::vector<Stage> per_tile;
  Stage block_end;
  Stage first_span;  // Like per_row, for the row sinks of a kernel with several spans.

  int64_t scratch_bytes = 0;   // For each thread. It starts with an Operand for each register.
  int64_t partials_bytes = 0;  // Shared by the threads.

  template <typename Self, typename Visitor>
  static void ForEachStage(Self& program, const Visitor& visit) {
    for (auto* stage :
         {&program.once, &program.per_column, &program.block_end, &program.first_span})
      visit(*stage);
    for (auto& stage : program.per_row) visit(stage);
    for (auto& stage : program.per_tile) visit(stage);
  }
};

// An element of a lane type as it lies in memory, in the low bytes.
int64_t BitsOf(Scalar value, DType lane_type);

// Whether the results of a step of so many points would have left the caches by the next step.
bool OutgrowsCaches(int64_t points, int threads);

// Lowers the kernel, forms strands and lays out the registers.
TileProgram BuildProgram(const Kernel& kernel, int threads, bool streams);

int64_t FootprintBytes(const TileProgram& program);

}  // namespace gradwire::cpu
