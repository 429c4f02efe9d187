#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tests/cuda_sim/memory/region.h"

namespace gradwire::cuda_sim {

// Gives each region a wide slot of its own and never uses a slot twice, so that neither an overrun
// nor a stale pointer can land in another region.
class AddressSpace {
 public:
  // Global addresses are not canonical on the host, which crashes if it touches one.
  static AddressSpace Global() { return {kGlobalOrigin, 38}; }
  // Shared addresses fit in 32 bits.
  static AddressSpace Shared() { return {0, 20}; }

  // Aligned to 256 bytes, as the driver promises, and to no more.
  Region& Allocate(std::string name, size_t size_bytes);
  void Free(uint64_t base);

  // The region that holds the whole range. Throws a Fault that says where the range lies if none.
  Region& Find(uint64_t address, size_t size_bytes) {
    const uint64_t slot = SlotOf(address);
    Region* region = slot < slots_.size() ? slots_[slot].get() : nullptr;
    if (region == nullptr || !region->Holds(address, size_bytes)) ThrowIllegal(address, size_bytes);
    return *region;
  }

 private:
  static constexpr uint64_t kGlobalOrigin = uint64_t{1} << 62;

  AddressSpace(uint64_t origin, int slot_shift) : origin_(origin), slot_shift_(slot_shift) {}

  uint64_t SlotOf(uint64_t address) const { return (address - origin_) >> slot_shift_; }
  [[noreturn]] void ThrowIllegal(uint64_t address, size_t size_bytes) const;

  uint64_t origin_;
  int slot_shift_;
  std::vector<std::unique_ptr<Region>> slots_;  // Null once freed.
};

}  // namespace gradwire::cuda_sim
