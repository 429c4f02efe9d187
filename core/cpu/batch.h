#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/base/job.h"
#include "core/cpu/program.h"
#include "core/cpu/totals.h"

namespace gradwire::cpu {

// A batch of kernels, cut into parts of about equal work: a large member spans several parts, and
// small ones share one.
class Batch {
 public:
  Batch(const KernelBatch& batch, int threads);
  Batch(Batch&&) = default;

  int parts() const { return static_cast<int>(part_starts_.size()) - 1; }
  double work() const { return work_; }
  int64_t scratch_bytes() const { return addresses_bytes_ + program_scratch_bytes_; }
  int64_t partials_bytes() const { return partials_bytes_; }
  int64_t footprint_bytes() const;

  // As RunPart and FinishReductions do for one program.
  std::optional<IndexFault> RunPart(int part, const RunMemory& memory, std::byte* scratch,
                                    SharedJob& job) const;
  void FinishReductions(const RunMemory& memory, std::byte* scratch) const;

 private:
  struct Member {
    int kernel = 0;
    absl::Span<const KernelBatch::Binding> bindings;
    int64_t partials_offset_bytes = 0;
  };
  // One of the parts of a member's own program.
  struct Piece {
    int member;
    int part;
  };

  void CutIntoParts(int threads);
  // Small members lie anywhere in memory, so the processor cannot guess what comes next.
  static void Prefetch(const Member& member, const RunMemory& memory);
  // The memory as the member's program sees it. Its addresses go at the start of `scratch`.
  static RunMemory Bind(const Member& member, const RunMemory& memory, std::byte* scratch);

  std::vector<TileProgram> programs_;           // One for each of the batch's kernels.
  std::vector<KernelBatch::Binding> bindings_;  // The members', side by side.
  std::vector<Member> members_;
  std::vector<Piece> pieces_;
  std::vector<int> part_starts_;  // In `pieces_`, and then their end.
  double work_ = 0;
  int64_t addresses_bytes_ = 0;
  int64_t program_scratch_bytes_ = 0;
  int64_t partials_bytes_ = 0;
};

}  // namespace gradwire::cpu
