// Finds accesses of one launch that touch the same bytes with nothing to order them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace gradwire::cuda_sim {

enum class Access : uint8_t {
  kRead,
  kWrite,
  kAtomic,
  kVolatileRead,  // May race with atomics.
  kCachedRead,    // ld.global.nc, which need not see any write of its own launch.
};

// Names one thread between two barriers. Blocks run one after another, and each stretch between
// barriers takes the next `block_threads` stamps, starting from 1.
using Stamp = uint32_t;
constexpr Stamp kStampLimit = Stamp{1} << 31;

// Barriers order the stamps in [block_start, stretch_start) before whatever runs now.
struct Clock {
  Stamp block_start = 1;
  Stamp stretch_start = 1;
};

// `count` adjacent elements, accessed by threads with consecutive stamps.
struct Run {
  Access access;
  size_t offset_bytes;
  size_t element_bytes;  // A power of two, which divides the offset.
  int count;
  Stamp first_stamp;
};

struct Race {
  int element;  // Of the run.
  Access other_access;
  Stamp other_stamp;
};

class RaceDetector {
 public:
  explicit RaceDetector(size_t size_bytes);

  // Records a run, or returns its first race.
  std::optional<Race> Record(const Run& run, Clock clock);

  bool empty() const { return used_pages_.empty(); }
  void Clear();

 private:
  // Cells are as wide as the narrowest access so far, which makes vector accesses cheap and keeps
  // byte accesses exact.
  struct Page {
    int cell_shift;
    std::array<std::vector<Stamp>, 3> stamps;  // By kRead, kWrite, kAtomic. Empty until used.
  };

  Page& PageWithCells(size_t index, int cell_shift);
  std::optional<Race> RecordInPage(const Run& run, Clock clock);

  size_t page_bytes_;
  std::vector<std::unique_ptr<Page>> pages_;
  std::vector<size_t> used_pages_;
};

}  // namespace gradwire::cuda_sim
