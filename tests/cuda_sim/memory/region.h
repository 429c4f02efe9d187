#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>

#include "tests/cuda_sim/memory/race_detector.h"

namespace gradwire::cuda_sim {

// What unwritten memory holds where it may be seen: NaN as a float, -1 as an integer.
constexpr std::byte kPoison{0xff};

std::string FormatAddress(uint64_t address);

// An allocation or a variable: its bytes, which of them have been written, and who has accessed
// them in this launch. The host pays only for the pages that are touched.
class Region {
 public:
  Region(std::string name, uint64_t base, size_t size_bytes);

  uint64_t base() const { return base_; }
  size_t size_bytes() const { return size_bytes_; }
  RaceDetector& races() { return races_; }

  bool Holds(uint64_t address, size_t size_bytes) const {
    return address - base_ <= size_bytes_ && size_bytes <= size_bytes_ - (address - base_);
  }

  // Such as "offset 16 of an allocation of 64 bytes". The address may lie outside.
  std::string Locate(uint64_t address) const;

  // The rest take only ranges that the region holds.
  std::byte* At(uint64_t address) { return bytes_.get() + (address - base_); }
  void SetWritten(uint64_t address, size_t size_bytes, bool is_written = true);

  // How many bytes from `address` on have been written, up to `size_bytes`.
  size_t WrittenPrefix(uint64_t address, size_t size_bytes) const;

  // Copies a range out, with poison for unwritten bytes. Returns whether any byte was written.
  bool CopyOut(uint64_t address, size_t size_bytes, std::byte* destination) const;

 private:
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };
  using Bytes = std::unique_ptr<std::byte, Free>;

  static Bytes LazyZeros(size_t size_bytes);

  std::string name_;
  uint64_t base_;
  size_t size_bytes_;
  Bytes bytes_;
  Bytes is_written_;  // 0 or 1 for each byte.
  RaceDetector races_;
};

}  // namespace gradwire::cuda_sim
