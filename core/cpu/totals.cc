#include "core/cpu/totals.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace gradwire::cpu {
namespace {

constexpr int64_t kWideBytes = 8;

const Reducer& WideReducer(const Reduction& reduction) {
  return FindReducer(reduction.combiner, WideType(reduction.dtype));
}

void FillWithIdentity(const Reduction& reduction, DType lane_type, std::byte* values,
                      int64_t count) {
  const int64_t bits = BitsOf(Scalar::Identity(reduction.combiner, reduction.dtype), lane_type);
  FindRepeat(lane_type)(&bits, values, 1, count);
}

// Calls use(converted, done, length) on one piece of the values after another.
template <typename Use>
void ConvertInPieces(std::byte* values, DType from, DType to, int64_t count, const Use& use) {
  constexpr int64_t kPiece = 256;
  alignas(64) std::array<std::byte, kPiece * kWideBytes> converted;
  const MapRoutine convert = FindConversion(from, to);
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t length = std::min(kPiece, count - done);
    const Operand piece{values + done * SizeBytes(from)};
    convert(&piece, converted.data(), length);
    use(converted.data(), done, length);
  }
}

void WriteResult(const Reduction& reduction, std::byte* totals, Range columns,
                 const RunMemory& memory) {
  const int64_t element_bytes = SizeBytes(reduction.dtype);
  std::byte* result = memory.buffers[reduction.buffer] + columns.begin * element_bytes;
  ConvertInPieces(totals, WideType(reduction.dtype), reduction.dtype, columns.size(),
                  [&](const std::byte* values, int64_t done, int64_t length) {
                    std::memcpy(result + done * element_bytes, values, length * element_bytes);
                  });
}

std::byte* CopyOf(const Reduction& reduction, int copy, const RunMemory& memory) {
  return memory.partials + reduction.partials_offset_bytes + copy * reduction.width * kWideBytes;
}

}  // namespace

Totals::Totals(const TileProgram& program, const Reduction& reduction, std::byte* scratch,
               Range columns)
    : tiling_(program.tiling),
      reduction_(reduction),
      columns_(reduction.is_by_column() ? columns : Range{0, 1}),
      count_(reduction.is_by_column() && tiling_.is_narrow ? tiling_.tile_elements
                                                           : columns_.size()),
      totals_(scratch + program.registers[reduction.total].offset_bytes) {
  if (reduction.is_by_column()) {
    subtotals_ = scratch + program.registers[reduction.subtotal].offset_bytes;
  }
}

void Totals::Reset() const {
  FillWithIdentity(reduction_, WideType(reduction_.dtype), totals_, count_);
  if (subtotals_ != nullptr) {
    FillWithIdentity(reduction_, LaneType(reduction_.dtype), subtotals_, count_);
  }
}

void Totals::Flush() const {
  if (subtotals_ == nullptr) return;
  const DType lane_type = LaneType(reduction_.dtype);
  const Reducer& reducer = WideReducer(reduction_);
  ConvertInPieces(subtotals_, lane_type, WideType(lane_type), count_,
                  [&](const std::byte* values, int64_t done, int64_t length) {
                    reducer.combine(values, length, totals_ + done * kWideBytes, 1);
                  });
  FillWithIdentity(reduction_, lane_type, subtotals_, count_);
}

void Totals::Deliver(int part, const RunMemory& memory) const {
  Flush();
  const int64_t width = columns_.size();
  for (int64_t rows = count_ / width; rows > 1; rows -= rows / 2) {
    const std::byte* upper_half = totals_ + (rows - rows / 2) * width * kWideBytes;
    WideReducer(reduction_).combine(upper_half, rows / 2 * width, totals_, 1);
  }
  if (reduction_.copies == 1) {
    WriteResult(reduction_, totals_, columns_, memory);
    return;
  }
  const int copy = reduction_.is_by_column() ? part / tiling_.column_parts : part;
  std::memcpy(CopyOf(reduction_, copy, memory) + columns_.begin * kWideBytes, totals_,
              width * kWideBytes);
}

void FinishReductions(const TileProgram& program, const RunMemory& memory) {
  for (const Reduction& reduction : program.reductions) {
    if (reduction.copies == 1) continue;
    std::byte* totals = CopyOf(reduction, 0, memory);
    for (int copy = 1; copy < reduction.copies; ++copy) {
      WideReducer(reduction).combine(CopyOf(reduction, copy, memory), reduction.width, totals, 1);
    }
    WriteResult(reduction, totals, {0, reduction.width}, memory);
  }
}

}  // namespace gradwire::cpu
