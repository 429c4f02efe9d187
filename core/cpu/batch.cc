#include "core/cpu/batch.h"

#include <algorithm>
#include <utility>

#include "core/base/math.h"
#include "core/cpu/interpreter.h"

namespace gradwire::cpu {
namespace {

// What it takes to start on a piece, however small it is.
constexpr double kPieceWork = 0.2 * kWorkPerMicrosecond;
// Enough for the processor to go on by itself.
constexpr int64_t kPrefetchedBytes = 256;

double WorkOfPiece(const TileProgram& program) {
  return kPieceWork + program.tiling.work / program.tiling.parts();
}

}  // namespace

Batch::Batch(const KernelBatch& batch, int threads) {
  const std::vector<double> shares = batch.Shares();
  int64_t points = 0;
  for (const KernelBatch::Member& member : batch.members) {
    points += ElementCount(batch.kernels[member.kernel].dims);
    bindings_.insert(bindings_.end(), member.bindings.begin(), member.bindings.end());
  }
  const bool streams = OutgrowsCaches(points, threads);
  programs_.reserve(batch.kernels.size());
  for (int i = 0; i < Count(batch.kernels); ++i) {
    const bool fits_in_a_part = shares[i] * MostParts(threads) <= 1;
    programs_.push_back(BuildProgram(batch.kernels[i], fits_in_a_part ? 1 : threads, streams));
    program_scratch_bytes_ = std::max(program_scratch_bytes_, programs_.back().scratch_bytes);
  }

  members_.reserve(batch.members.size());
  const KernelBatch::Binding* bindings = bindings_.data();
  for (const KernelBatch::Member& member : batch.members) {
    const TileProgram& program = programs_[member.kernel];
    for (int part = 0; part < program.tiling.parts(); ++part) {
      pieces_.push_back({Count(members_), part});
      work_ += WorkOfPiece(program);
    }
    const int64_t bytes = Count(member.bindings) * int64_t{sizeof(std::byte*)};
    addresses_bytes_ = std::max(addresses_bytes_, RoundUp(bytes, kBufferAlignment));
    members_.push_back({member.kernel, {bindings, member.bindings.size()}, partials_bytes_});
    bindings += member.bindings.size();
    partials_bytes_ += RoundUp(program.partials_bytes, kBufferAlignment);
  }
  CutIntoParts(threads);
}

void Batch::CutIntoParts(int threads) {
  const double part_work = work_ / CountParts(work_, MostParts(threads));
  double before = 0;
  int last_part = -1;
  for (int i = 0; i < Count(pieces_); ++i) {
    // A piece goes to the part in which its middle lies.
    const double work = WorkOfPiece(programs_[members_[pieces_[i].member].kernel]);
    const int part = static_cast<int>((before + work / 2) / part_work);
    if (std::exchange(last_part, part) != part) part_starts_.push_back(i);
    before += work;
  }
  part_starts_.push_back(Count(pieces_));
}

int64_t Batch::footprint_bytes() const {
  size_t bytes = pieces_.capacity() * sizeof(Piece) + members_.capacity() * sizeof(Member) +
                 bindings_.capacity() * sizeof(KernelBatch::Binding);
  for (const TileProgram& program : programs_) bytes += sizeof program + FootprintBytes(program);
  return static_cast<int64_t>(bytes);
}

void Batch::Prefetch(const Member& member, const RunMemory& memory) {
  for (const auto& [buffer, offset_bytes] : member.bindings) {
    const std::byte* start = memory.buffers[buffer] + offset_bytes;
    for (int64_t line = 0; line < kPrefetchedBytes; line += kCacheLineBytes)
      __builtin_prefetch(start + line, 0, 2);
  }
}

RunMemory Batch::Bind(const Member& member, const RunMemory& memory, std::byte* scratch) {
  auto* const addresses = reinterpret_cast<std::byte**>(scratch);
  for (int i = 0; i < Count(member.bindings); ++i) {
    addresses[i] = memory.buffers[member.bindings[i].buffer] + member.bindings[i].offset_bytes;
  }
  return {addresses, memory.partials + member.partials_offset_bytes};
}

std::optional<IndexFault> Batch::RunPart(int part, const RunMemory& memory, std::byte* scratch,
                                         SharedJob& job) const {
  std::optional<IndexFault> earliest;
  for (int i = part_starts_[part]; i < part_starts_[part + 1]; ++i) {
    const Member& member = members_[pieces_[i].member];
    if (i + 1 < part_starts_[part + 1] && pieces_[i + 1].part == 0)
      Prefetch(members_[pieces_[i + 1].member], memory);
    const std::optional<IndexFault> fault =
        cpu::RunPart(programs_[member.kernel], pieces_[i].part, Bind(member, memory, scratch),
                     scratch + addresses_bytes_, job);
    if (fault) KeepEarliest(earliest, *fault);
  }
  return earliest;
}

void Batch::FinishReductions(const RunMemory& memory, std::byte* scratch) const {
  for (const Member& member : members_) {
    const TileProgram& program = programs_[member.kernel];
    if (program.partials_bytes > 0) cpu::FinishReductions(program, Bind(member, memory, scratch));
  }
}

}  // namespace gradwire::cpu
