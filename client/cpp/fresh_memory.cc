#include "client/cpp/fresh_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <system_error>
#include <utility>

namespace gradwire::client {

#ifdef MADV_POPULATE_WRITE
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMinThreadBytes = size_t{8} << 20;

absl::Span<char> WholePagesOf(absl::Span<char> block, size_t page_bytes) {
  void* start = block.data();
  size_t size_bytes = block.size();
  if (std::align(page_bytes, page_bytes, start, size_bytes) == nullptr) return {};
  return {static_cast<char*>(start), size_bytes - size_bytes % page_bytes};
}

// Where the system refuses, filling the pages makes them.
void Populate(const std::stop_token& stop, const std::vector<absl::Span<char>>& blocks) {
  for (const absl::Span<char> block : blocks) {
    const absl::Span<char> pages = WholePagesOf(block, getpagesize());
    for (size_t done = 0; done < pages.size(); done += kHugePageBytes) {
      const absl::Span<char> next = pages.subspan(done, kHugePageBytes);
      if (stop.stop_requested() || madvise(next.data(), next.size(), MADV_POPULATE_WRITE) != 0)
        return;
    }
  }
}

}  // namespace

std::jthread PrepareForFilling(std::vector<absl::Span<char>> blocks) {
  size_t total_bytes = 0;
  for (const absl::Span<char> block : blocks) {
    total_bytes += block.size();
    const absl::Span<char> pages = WholePagesOf(block, kHugePageBytes);
    if (!pages.empty()) madvise(pages.data(), pages.size(), MADV_HUGEPAGE);
  }
  if (total_bytes < kMinThreadBytes) return {};
  try {
    return std::jthread(Populate, std::move(blocks));
  } catch (const std::system_error&) {
    return {};
  }
}
#else
std::jthread PrepareForFilling(std::vector<absl::Span<char>> /*blocks*/) { return {}; }
#endif

}  // namespace gradwire::client
