#include "tests/cuda_sim/memory/address_space.h"

#include <utility>

#include "tests/cuda_sim/fault.h"

namespace gradwire::cuda_sim {

Region& AddressSpace::Allocate(std::string name, size_t size_bytes) {
  constexpr uint64_t kAlignmentBytes = 256;
  const uint64_t slot_bytes = uint64_t{1} << slot_shift_;
  Require(size_bytes <= slot_bytes / 2, CUDA_ERROR_OUT_OF_MEMORY, name,
          " is too large to simulate");
  const uint64_t base = origin_ + (slots_.size() * slot_bytes) + (slot_bytes / 4) + kAlignmentBytes;
  return *slots_.emplace_back(std::make_unique<Region>(std::move(name), base, size_bytes));
}

void AddressSpace::Free(uint64_t base) { slots_[SlotOf(base)] = nullptr; }

void AddressSpace::ThrowIllegal(uint64_t address, size_t size_bytes) const {
  const uint64_t slot = SlotOf(address);
  std::string reason = "not a device address";
  if (slot < slots_.size()) {
    reason = slots_[slot] == nullptr ? "memory that was freed"
                                     : "out of bounds, at " + slots_[slot]->Locate(address);
  }
  throw Fault(CUDA_ERROR_ILLEGAL_ADDRESS, size_bytes, " bytes at ", FormatAddress(address), ": ",
              reason);
}

}  // namespace gradwire::cuda_sim
