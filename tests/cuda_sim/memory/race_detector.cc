#include "tests/cuda_sim/memory/race_detector.h"

#include <algorithm>
#include <bit>
#include <span>

namespace gradwire::cuda_sim {
namespace {

constexpr int kPageShift = 12;
constexpr size_t kPageBytes = size_t{1} << kPageShift;

// Marks a cell that several unordered threads have accessed, so that it equals no thread's stamp.
constexpr Stamp kSeveral = kStampLimit;

bool IsUnordered(Stamp cell, Stamp own, Clock clock) {
  const Stamp other = cell & ~kSeveral;
  const bool is_before_barrier =
      other - clock.block_start < clock.stretch_start - clock.block_start;
  // Bitwise, so that the loops over cells have no branch.
  return static_cast<bool>(int{cell != 0} & int{cell != own} & int{!is_before_barrier});
}

bool Conflicts(Access access, Access recorded) {
  if (access == Access::kWrite || recorded == Access::kWrite) return true;
  if (access == Access::kVolatileRead) return false;
  return (access == Access::kAtomic) != (recorded == Access::kAtomic);
}

// The cells under a run, where each element covers `1 << shift` of them.
struct Cells {
  std::span<Stamp> stamps;
  Stamp first_stamp;
  int shift;

  Stamp size() const { return static_cast<Stamp>(stamps.size()); }
  Stamp own(Stamp cell) const { return first_stamp + (cell >> shift); }
};

// Written without an early exit, so that the usual case, no race, is vectorised.
template <typename Predicate>
Stamp FirstCellWhere(Cells cells, Predicate predicate) {
  const Stamp size = cells.size();
  Stamp first = size;
  for (Stamp cell = 0; cell < size; ++cell) {
    first = std::min(first, predicate(cells.stamps[cell], cells.own(cell)) ? cell : size);
  }
  return first;
}

// An unordered stamp stays, since it races with everything that the new one would.
void Remember(Cells cells, Clock clock) {
  const Stamp size = cells.size();
  for (Stamp cell = 0; cell < size; ++cell) {
    Stamp& stamp = cells.stamps[cell];
    stamp = IsUnordered(stamp, cells.own(cell), clock) ? stamp | kSeveral : cells.own(cell);
  }
}

}  // namespace

RaceDetector::RaceDetector(size_t size_bytes)
    : page_bytes_(std::min(kPageBytes, std::bit_ceil(size_bytes))),
      pages_((size_bytes >> kPageShift) + 1) {}

std::optional<Race> RaceDetector::Record(const Run& run, Clock clock) {
  const int element_shift = std::countr_zero(run.element_bytes);
  for (int done = 0; done < run.count;) {
    Run part = run;
    part.offset_bytes += done * run.element_bytes;
    part.first_stamp += done;
    const size_t room_bytes = kPageBytes - (part.offset_bytes % kPageBytes);
    part.count = std::min(run.count - done, static_cast<int>(room_bytes >> element_shift));
    if (std::optional<Race> race = RecordInPage(part, clock)) {
      race->element += done;
      return race;
    }
    done += part.count;
  }
  return std::nullopt;
}

std::optional<Race> RaceDetector::RecordInPage(const Run& run, Clock clock) {
  const int element_shift = std::countr_zero(run.element_bytes);
  Page& page = PageWithCells(run.offset_bytes >> kPageShift, element_shift);
  const int shift = element_shift - page.cell_shift;
  const auto cells_in = [&](std::vector<Stamp>& stamps) {
    const size_t first = (run.offset_bytes % kPageBytes) >> page.cell_shift;
    return Cells{std::span(stamps).subspan(first, run.count << shift), run.first_stamp, shift};
  };

  const bool is_cached = run.access == Access::kCachedRead;
  for (const Access recorded : {Access::kWrite, Access::kAtomic, Access::kRead}) {
    std::vector<Stamp>& stamps = page.stamps[static_cast<int>(recorded)];
    if (stamps.empty() || !Conflicts(run.access, recorded)) continue;
    const Cells cells = cells_in(stamps);
    const Stamp cell = FirstCellWhere(cells, [=](Stamp other, Stamp own) {
      return is_cached ? other != 0 : IsUnordered(other, own, clock);
    });
    if (cell < cells.size()) {
      return Race{static_cast<int>(cell >> shift), recorded, cells.stamps[cell] & ~kSeveral};
    }
  }

  if (run.access == Access::kVolatileRead) return std::nullopt;
  std::vector<Stamp>& stamps =
      page.stamps[static_cast<int>(is_cached ? Access::kRead : run.access)];
  if (stamps.empty()) stamps.resize(page_bytes_ >> page.cell_shift);
  Remember(cells_in(stamps), clock);
  return std::nullopt;
}

RaceDetector::Page& RaceDetector::PageWithCells(size_t index, int cell_shift) {
  if (pages_[index] == nullptr) {
    pages_[index] = std::make_unique<Page>(Page{.cell_shift = cell_shift});
    used_pages_.push_back(index);
  }
  Page& page = *pages_[index];
  if (const int split = page.cell_shift - cell_shift; split > 0) {
    for (std::vector<Stamp>& stamps : page.stamps) {
      std::vector<Stamp> finer(stamps.size() << split);
      for (size_t cell = 0; cell < finer.size(); ++cell) finer[cell] = stamps[cell >> split];
      stamps = std::move(finer);
    }
    page.cell_shift = cell_shift;
  }
  return page;
}

void RaceDetector::Clear() {
  for (const size_t index : used_pages_) pages_[index] = nullptr;
  used_pages_.clear();
}

}  // namespace gradwire::cuda_sim
