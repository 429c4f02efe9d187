// The loops of a generated kernel, and its reductions.
#include "core/cuda/launch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/math.h"
#include "core/cuda/point_writer.h"

namespace gradwire::cuda {
namespace {

using absl::StrCat;

// A column or total reduction. Each block, or each row's threads, leaves a row of partial results
// in scratch memory. A second launch combines them, so the order never depends on timing.
struct Partials {
  int sink = 0;
  DType dtype = DType::kFloat32;
  Combiner combiner = Combiner::kSum;
  int64_t count = 1;
  int64_t columns = 1;
  int64_t scratch_offset = 0;
  std::string pointer;
  std::string identity;
};

Launch WriteFinisher(const Kernel& kernel, absl::Span<const Partials> reductions,
                     const CodegenOptions& options) {
  SourceWriter source;
  int64_t blocks = 1;
  for (int i = 0; i < Count(reductions); ++i) {
    const Partials& each = reductions[i];
    // At least a 32-byte sector across, and otherwise as tall as there are rows to share.
    const int width =
        PowerOfTwoFor(each.columns, 1, kBlockThreads / PowerOfTwoFor(each.count, 1, 32));
    blocks = std::max(blocks, CeilDiv(each.columns, width));
    const std::string pointer = StrCat(HeldType(each.dtype), "*");
    // In a list, since the order of a call's arguments is unspecified.
    const std::vector<std::string> arguments = {
        source.AddParameter(pointer, {kernel.sinks[each.sink].access.buffer}),
        source.AddParameter(pointer, {Parameter::kScratch, each.scratch_offset}),
        source.Constant(each.dtype, Scalar::Identity(each.combiner, each.dtype)),
        source.Number("i64", each.count),
        source.Number("i64", each.columns),
        source.Number("u32", width)};
    source.Line("if (blockIdx.y == ", i, ") finish<", CombinerType(each.combiner),
                ">(blockIdx.x, gridDim.x, ", absl::StrJoin(arguments, ", "), ");");
  }
  return std::move(source).Finish(std::min(blocks, int64_t{8} * options.multiprocessors),
                                  Count(reductions));
}

class LoopWriter {
 public:
  LoopWriter(const Kernel& kernel, const CodegenOptions& options, const Strategy& strategy)
      : kernel_(kernel),
        options_(options),
        strategy_(strategy),
        points_(kernel, strategy_, source_) {}

  KernelLaunches Run() && {
    KernelLaunches result;
    result.scratch_bytes = ReservePartials();
    const absl::string_view offset_type = strategy_.is_wide ? "i64" : "int";
    source_.Line("using I = ", offset_type, ";");
    source_.Line("const I rows = ", source_.Number(offset_type, kernel_.rows()), ";");
    source_.Line("const I columns = ", source_.Number(offset_type, kernel_.columns()), ";");
    points_.DefineAll(Varies::kNever, 0, no_pack_);
    for (const Partials& total : totals_) Start(total, "");

    strategy_.kind == Strategy::Kind::kTiles ? WriteTiles() : WriteRows();

    for (const Partials& total : totals_) {
      source_.Line(Sum(total, ""), " = across_rows<", CombinerType(total.combiner), ">(",
                   Sum(total, ""), ", 1);");
      source_.Line("if (threadIdx.x == 0) ", total.pointer,
                   "[blockIdx.y * gridDim.x + blockIdx.x] = ", Sum(total, ""), ";");
    }
    result.launches.push_back(std::move(source_).Finish(strategy_.blocks_x, strategy_.blocks_y));
    totals_.insert(totals_.end(), by_column_.begin(), by_column_.end());
    // Finishers of one reduction come in few variants, whatever a batch's members reduce.
    const int per_finisher = strategy_.is_member ? 1 : Count(totals_);
    for (int first = 0; first < Count(totals_); first += per_finisher) {
      result.launches.push_back(WriteFinisher(
          kernel_, absl::MakeConstSpan(totals_).subspan(first, per_finisher), options_));
    }
    return result;
  }

 private:
  int64_t ReservePartials() {
    int64_t size_bytes = 0;
    for (int i = 0; i < Count(kernel_.sinks); ++i) {
      const Sink& sink = kernel_.sinks[i];
      const bool is_total = sink.kind == Sink::Kind::kTotalReduce;
      if (!is_total && sink.kind != Sink::Kind::kColumnReduce) continue;
      Partials each{.sink = i,
                    .dtype = kernel_.instructions[sink.value].dtype,
                    .combiner = sink.combiner,
                    .count = strategy_.blocks_x * strategy_.blocks_y,
                    .scratch_offset = size_bytes};
      if (!is_total) {
        const bool is_tiled = strategy_.kind == Strategy::Kind::kTiles;
        each.count = is_tiled ? strategy_.blocks_y : strategy_.blocks_x * strategy_.height();
        each.columns = kernel_.columns();
      }
      each.pointer = source_.AddParameter(StrCat(HeldType(each.dtype), "* __restrict__"),
                                          {Parameter::kScratch, size_bytes});
      each.identity = source_.Constant(each.dtype, Scalar::Identity(each.combiner, each.dtype));
      size_bytes += RoundUp(each.count * each.columns * SizeBytes(each.dtype), kBufferAlignment);
      (is_total ? totals_ : by_column_).push_back(std::move(each));
    }
    return size_bytes;
  }

  // The variable in which a thread gathers its part of a reduction.
  static std::string Sum(const Partials& of, absl::string_view suffix) {
    return StrCat("sum", of.sink, suffix);
  }

  void Start(const Partials& of, absl::string_view suffix) {
    source_.Line(HeldType(of.dtype), " ", Sum(of, suffix), " = ", of.identity, ";");
  }

  void Combine(absl::string_view into, Combiner combiner, absl::string_view value) {
    source_.Line(into, " = ", CombinerType(combiner), "::of(", into, ", ", value, ");");
  }

  // Pairwise, which is more exact and has a shorter chain of dependencies.
  std::string CombinedLanes(Combiner combiner, int value, const Pack& pack) const {
    std::vector<std::string> terms;
    terms.reserve(pack.lanes);
    for (int lane = 0; lane < pack.lanes; ++lane) terms.push_back(points_.Name(value, pack, lane));
    for (int half = pack.lanes / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) {
        terms[i] = StrCat(CombinerType(combiner), "::of(", terms[i], ", ", terms[i + half], ")");
      }
    }
    return terms[0];
  }

  std::vector<int> SinksOf(int sweep, bool once_per_row) const {
    std::vector<int> sinks;
    for (int i = 0; i < Count(kernel_.sinks); ++i) {
      const Sink& sink = kernel_.sinks[i];
      if (sink.once_per_row == once_per_row && kernel_.instructions[sink.value].sweep == sweep) {
        sinks.push_back(i);
      }
    }
    return sinks;
  }

  void DefineValuesOf(absl::Span<const int> sinks, std::vector<int> roots, Pack& pack) {
    for (const int sink : sinks) {
      roots.push_back(kernel_.sinks[sink].value);
      if (kernel_.sinks[sink].index >= 0) roots.push_back(kernel_.sinks[sink].index);
    }
    points_.Define(roots, pack);
  }

  void WriteSinks(absl::Span<const int> sinks, const Pack& pack) {
    for (const int i : sinks) {
      const Sink& sink = kernel_.sinks[i];
      if (sink.kind == Sink::Kind::kTotalReduce) {
        Combine(StrCat("sum", i), sink.combiner, CombinedLanes(sink.combiner, sink.value, pack));
      } else if (sink.kind != Sink::Kind::kColumnReduce) {
        points_.Write(i, pack);
      }
    }
    for (const Partials& each : by_column_) {
      if (std::find(sinks.begin(), sinks.end(), each.sink) == sinks.end()) continue;
      for (int lane = 0; lane < pack.lanes; ++lane) {
        Combine(strategy_.kind == Strategy::Kind::kStreamedRows
                    ? PartialAt(each, "column", lane)
                    : Sum(each, StrCat(pack.suffix, lane)),
                each.combiner, points_.Name(kernel_.sinks[each.sink].value, pack, lane));
      }
    }
  }

  static std::string PartialAt(const Partials& of, absl::string_view column, int lane) {
    return StrCat(of.pointer, "[partial_row * columns + ", column, " + ", lane, "]");
  }

  void StartColumnSums(absl::string_view suffix) {
    for (const Partials& each : by_column_) {
      for (int lane = 0; lane < strategy_.lanes; ++lane) Start(each, StrCat(suffix, lane));
    }
  }

  void WriteTiles() {
    const int lanes = strategy_.lanes;
    const std::vector<int> sinks = SinksOf(0, false);
    source_.Line("const u32 width = ", source_.Number("u32", strategy_.width), ";");
    source_.Line("const I height = kBlock / width, packs = columns / ", lanes, ";");
    source_.Open("for (I first = I(blockIdx.x) * width; first < packs; ",
                 "first += I(gridDim.x) * width)");
    source_.Line("const I pack = first + (threadIdx.x & (width - 1)), column = pack * ", lanes,
                 ";");
    StartColumnSums("a");
    source_.Open("if (pack < packs)");
    Pack pack = points_.EnterPack("column", "a", lanes);
    if (kernel_.row_rank == 0) {
      source_.Open("if (threadIdx.x < width)");
    } else {
      points_.DefineAll(Varies::kByColumn, 0, pack);
      source_.Line("#pragma unroll 1");
      source_.Open("for (I row = I(blockIdx.y) * height + threadIdx.x / width; row < rows; ",
                   "row += I(gridDim.y) * height)");
      points_.EnterRow("row");
    }
    WriteEachSink(sinks, pack);
    source_.Close();
    source_.Close();
    FlushTileColumns();
    source_.Close();

    if (!strategy_.has_tail) return;
    source_.Line("const I last = packs * ", lanes, " + threadIdx.x;");
    source_.Open("if (blockIdx.x == 0 && last < columns)");
    Pack tail = points_.EnterPack("last", "t", 1);
    WriteEachSink(sinks, tail);
    source_.Close();
  }

  // Writing each value as soon as it is known frees its registers.
  void WriteEachSink(std::vector<int> sinks, Pack& pack) {
    std::stable_sort(sinks.begin(), sinks.end(),
                     [&](int a, int b) { return kernel_.sinks[a].value < kernel_.sinks[b].value; });
    for (const int sink : sinks) {
      DefineValuesOf({sink}, {}, pack);
      WriteSinks({sink}, pack);
    }
  }

  void FlushTileColumns() {
    if (!by_column_.empty()) source_.Line("const i64 partial_row = blockIdx.y;");
    for (const Partials& each : by_column_) {
      for (int lane = 0; lane < strategy_.lanes; ++lane) {
        const std::string sum = Sum(each, StrCat("a", lane));
        source_.Line(sum, " = across_rows<", CombinerType(each.combiner), ">(", sum, ", width);");
        source_.Line("if (threadIdx.x < width && pack < packs) ", PartialAt(each, "column", lane),
                     " = ", sum, ";");
      }
    }
  }

  // Threads past the last row or column repeat valid work and write nothing, since every thread
  // must take part in the shuffles and barriers.
  void WriteRows() {
    source_.Line("constexpr u32 width = ", strategy_.width, ", height = kBlock / width;");
    source_.Line("const I own_column = threadIdx.x % width * ", strategy_.lanes, ";");
    source_.Line("const i64 partial_row = i64(blockIdx.x) * height + threadIdx.x / width;");
    std::vector<Pack> packs = EnterResidentPacks();
    if (packs.empty() && !by_column_.empty()) {
      OpenColumnLoop();
      for (const Partials& each : by_column_) {
        for (int lane = 0; lane < strategy_.lanes; ++lane) {
          source_.Line(PartialAt(each, "column", lane), " = ", each.identity, ";");
        }
      }
      source_.Close();
    }

    source_.Open("for (I first = I(blockIdx.x) * height; first < rows; ",
                 "first += I(gridDim.x) * height)");
    source_.Line("const I own_row = first + threadIdx.x / width;");
    source_.Line("const bool has_row = own_row < rows;");
    source_.Line("const I row = has_row ? own_row : first;");
    points_.EnterRow("row");
    int last_sweep = 0;
    for (const Instruction& each : kernel_.instructions)
      last_sweep = std::max(last_sweep, each.sweep);
    for (int sweep = 0; sweep <= last_sweep; ++sweep) WriteSweep(sweep, packs);
    source_.Close();

    for (const Partials& each : by_column_) {
      for (const Pack& pack : packs) {
        for (int lane = 0; lane < pack.lanes; ++lane) {
          source_.Line("if (has_", pack.suffix, ") ",
                       PartialAt(each, "column_" + pack.suffix, lane), " = ",
                       Sum(each, StrCat(pack.suffix, lane)), ";");
        }
      }
    }
  }

  std::vector<Pack> EnterResidentPacks() {
    std::vector<Pack> packs;
    if (strategy_.kind != Strategy::Kind::kResidentRows) return packs;
    for (int i = 0; i < strategy_.packs; ++i) {
      const std::string suffix(1, static_cast<char>('a' + i));
      const std::string column = StrCat("own_column + ", i * strategy_.width * strategy_.lanes);
      source_.Line("const bool has_", suffix, " = ", column, " < columns;");
      source_.Line("const I column_", suffix, " = has_", suffix, " ? ", column, " : 0;");
      packs.push_back(points_.EnterPack("column_" + suffix, suffix, strategy_.lanes));
      points_.DefineAll(Varies::kByColumn, 0, packs.back());
      StartColumnSums(suffix);
    }
    return packs;
  }

  void OpenColumnLoop() {
    source_.Open("for (I column = own_column; column < columns; column += width * ",
                 strategy_.lanes, ")");
  }

  void WriteSweep(int sweep, std::vector<Pack>& packs) {
    points_.DefineAll(Varies::kByRow, sweep, no_pack_);
    if (const std::vector<int> sinks = SinksOf(sweep, true); !sinks.empty()) {
      source_.Open("if (has_row && own_column == 0)");
      WriteSinks(sinks, no_pack_);
      source_.Close();
    }

    std::vector<int> reductions;
    std::vector<int> operands;
    for (int i = 0; i < Count(kernel_.instructions); ++i) {
      const Instruction& each = kernel_.instructions[i];
      if (each.kind != Instruction::Kind::kRowReduce || each.sweep != sweep + 1) continue;
      reductions.push_back(i);
      operands.push_back(each.operands[0]);
      source_.Line(HeldType(each.dtype), " ", points_.Name(i), " = ",
                   source_.Constant(each.dtype, Scalar::Identity(each.combiner, each.dtype)), ";");
    }
    const std::vector<int> sinks = SinksOf(sweep, false);
    const auto write_pack = [&](Pack& pack, absl::string_view condition) {
      DefineValuesOf(sinks, operands, pack);
      source_.Open("if (", condition, ")");
      for (const int i : reductions) {
        const Instruction& each = kernel_.instructions[i];
        Combine(points_.Name(i), each.combiner,
                CombinedLanes(each.combiner, each.operands[0], pack));
      }
      source_.Open("if (has_row)");
      WriteSinks(sinks, pack);
      source_.Close();
      source_.Close();
    };
    for (Pack& pack : packs) write_pack(pack, "has_" + pack.suffix);
    if (packs.empty()) {
      OpenColumnLoop();
      Pack pack = points_.EnterPack("column", "a", strategy_.lanes);
      write_pack(pack, "true");
      source_.Close();
    }

    for (const int i : reductions) {
      source_.Line(points_.Name(i), " = across_group<",
                   CombinerType(kernel_.instructions[i].combiner), ", width>(", points_.Name(i),
                   ");");
      points_.Declare(i);
    }
  }

  const Kernel& kernel_;
  const CodegenOptions& options_;
  const Strategy strategy_;
  SourceWriter source_;
  PointWriter points_;
  Pack no_pack_;
  std::vector<Partials> totals_;
  std::vector<Partials> by_column_;
};

}  // namespace

KernelLaunches GenerateLaunches(const Kernel& kernel, const CodegenOptions& options) {
  return LoopWriter(kernel, options, ChooseStrategy(kernel, options)).Run();
}

KernelLaunches GenerateMember(const Kernel& kernel, const CodegenOptions& options,
                              int64_t max_blocks) {
  return LoopWriter(kernel, options, ChooseMemberStrategy(kernel, options, max_blocks)).Run();
}

}  // namespace gradwire::cuda
