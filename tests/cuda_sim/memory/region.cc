#include "tests/cuda_sim/memory/region.h"

#include <cstring>
#include <utility>

#include "tests/cuda_sim/fault.h"

namespace gradwire::cuda_sim {

std::string FormatAddress(uint64_t address) { return absl::StrCat("0x", absl::Hex(address)); }

Region::Region(std::string name, uint64_t base, size_t size_bytes)
    : name_(std::move(name)),
      base_(base),
      size_bytes_(size_bytes),
      bytes_(LazyZeros(size_bytes)),
      is_written_(LazyZeros(size_bytes)),
      races_(size_bytes) {}

Region::Bytes Region::LazyZeros(size_t size_bytes) {
  Bytes bytes(static_cast<std::byte*>(std::calloc(size_bytes + 1, 1)));
  Require(bytes != nullptr, CUDA_ERROR_OUT_OF_MEMORY, "the host cannot back ", size_bytes,
          " bytes");
  return bytes;
}

std::string Region::Locate(uint64_t address) const {
  return absl::StrCat("offset ", static_cast<int64_t>(address - base_), " of ", name_, " of ",
                      size_bytes_, " bytes");
}

void Region::SetWritten(uint64_t address, size_t size_bytes, bool is_written) {
  std::memset(is_written_.get() + (address - base_), is_written ? 1 : 0, size_bytes);
}

size_t Region::WrittenPrefix(uint64_t address, size_t size_bytes) const {
  const std::byte* flags = is_written_.get() + (address - base_);
  constexpr size_t kOneElementBytes = 8;  // Scattered accesses are not worth a call of memchr.
  if (size_bytes <= kOneElementBytes) {
    size_t count = 0;
    while (count < size_bytes && flags[count] != std::byte{0}) ++count;
    return count;
  }
  const void* gap = std::memchr(flags, 0, size_bytes);
  return gap == nullptr ? size_bytes : static_cast<const std::byte*>(gap) - flags;
}

bool Region::CopyOut(uint64_t address, size_t size_bytes, std::byte* destination) const {
  const std::byte* bytes = bytes_.get() + (address - base_);
  const std::byte* flags = is_written_.get() + (address - base_);
  std::memcpy(destination, bytes, size_bytes);
  for (size_t i = WrittenPrefix(address, size_bytes); i < size_bytes; ++i) {
    if (flags[i] == std::byte{0}) destination[i] = kPoison;
  }
  return std::memchr(flags, 1, size_bytes) != nullptr;
}

}  // namespace gradwire::cuda_sim
