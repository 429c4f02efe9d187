// The state that instructions act on: 32 threads' registers, and their way to memory.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "tests/cuda_sim/memory/address_space.h"
#include "tests/cuda_sim/ptx/kernel.h"

namespace gradwire::cuda_sim {

using LaneMask = uint32_t;
constexpr LaneMask kAllLanes = ~LaneMask{0};

template <typename T>
using Lanes = std::array<T, kWarpSize>;

template <typename T>
constexpr bool kIsWide = sizeof(T) == sizeof(uint64_t);

// How a register holds a T. Narrow integers are extended as their own sign asks.
template <typename T>
using Cell = std::conditional_t<kIsWide<T>, uint64_t, uint32_t>;

template <typename To, typename From>
To CellCast(From value) {
  if constexpr (std::is_floating_point_v<To> || std::is_floating_point_v<From>) {
    return std::bit_cast<To>(value);
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): these are numbers.
  }
}

// In pieces as wide as the loops' own vectors. With memcpy's narrower stores, the next
// instruction's loads would stall.
template <typename C>
void StoreLanes(std::byte* destination, const Lanes<C>& cells) {
  using Piece = uint64_t __attribute__((vector_size(32)));
  const auto* source = reinterpret_cast<const std::byte*>(cells.data());
#pragma GCC unroll 8
  for (size_t offset = 0; offset < sizeof(cells); offset += sizeof(Piece)) {
    Piece piece;
    std::memcpy(&piece, source + offset, sizeof(piece));
    std::memcpy(destination + offset, &piece, sizeof(piece));
  }
}

template <typename Visitor>
void ForEachLane(LaneMask lanes, Visitor visit) {
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
    return;
  }
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// What the warps of one launch have in common.
struct LaunchMemory {
  AddressSpace& global;
  AddressSpace shared = AddressSpace::Shared();
  std::vector<std::byte> parameters;
  std::vector<Region*> tracked_regions;  // Those whose race detectors this launch has used.
  uint32_t block_threads = 0;
  Clock clock;
};

class Warp {
 public:
  Warp(const Kernel& kernel, LaunchMemory& memory);
  Warp(const Warp&) = delete;
  Warp& operator=(const Warp&) = delete;

  // Makes this the warp whose lane 0 is thread `first_thread` of the current block.
  void Start(uint32_t first_thread);
  uint32_t first_thread() const { return first_thread_; }

  LaneMask active() const { return active_; }
  void set_active(LaneMask lanes) { active_ = lanes; }

  // The lane to blame for a Fault.
  int current_lane() const { return current_lane_; }
  void set_current_lane(int lane) { current_lane_ = lane; }

  template <typename T>
  T Read(Register source, int lane) const {
    Cell<T> cell;
    std::memcpy(&cell, CellsOf(source) + (lane * sizeof(cell)), sizeof(cell));
    return CellCast<T>(cell);
  }

  // The lanes, active or not, in which a predicate is true.
  LaneMask Ballot(Register predicate) const;

  // Changes the active lanes only.
  template <typename C>
  void Write(Register destination, const Lanes<C>& cells) {
    if (active_ == kAllLanes) {
      StoreLanes(CellsOf(destination), cells);
    } else {
      Blend(destination, cells);
    }
  }

  // Gives the active lanes one value.
  void Fill(Register destination, uint64_t bits);

  // Checks and records each active lane's access of `size_bytes`, and says where its bytes are.
  void Resolve(const Instruction& instruction, size_t size_bytes, Lanes<std::byte*>& places);

  const std::vector<std::byte>& parameters() const { return memory_.parameters; }

 private:
  // Lanes from `first_lane` on that access adjacent elements.
  struct LaneRun {
    int first_lane;
    int count;
    uint64_t address;
    size_t element_bytes;
  };

  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };

  std::byte* CellsOf(Register place) const { return registers_ + place.offset_bytes; }

  void Blend(Register destination, const Lanes<uint32_t>& cells);
  void Blend(Register destination, const Lanes<uint64_t>& cells);

  Lanes<uint64_t> Addresses(const Instruction& instruction) const;
  std::byte* ResolveRun(Space space, Access access, LaneRun run);
  std::byte* ResolvePrivate(Space space, const LaneRun& run);
  void CheckRaces(Region& region, Space space, Access access, const LaneRun& run);

  LaunchMemory& memory_;
  std::vector<CacheLine> register_storage_;
  std::byte* registers_;
  size_t local_bytes_;
  std::vector<std::byte> local_;  // One lane's after another's.
  uint32_t first_thread_ = 0;
  LaneMask active_ = kAllLanes;
  int current_lane_ = 0;
};

}  // namespace gradwire::cuda_sim
