#include "tests/cuda_sim/ptx/warp.h"

#include <algorithm>
#include <string>

#include "tests/cuda_sim/fault.h"

namespace gradwire::cuda_sim {
namespace {

constexpr Lanes<LaneMask> kLaneBits = [] {
  Lanes<LaneMask> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = LaneMask{1} << lane;
  return bits;
}();

// Without a branch, so that it is vectorised.
template <typename Predicate>
LaneMask LanesWhere(Predicate predicate) {
  LaneMask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    lanes |= kLaneBits[lane] & -static_cast<LaneMask>(predicate(lane));
  }
  return lanes;
}

template <typename C>
void BlendCells(std::byte* destination, const Lanes<C>& cells, LaneMask active) {
  Lanes<C> merged;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const C keep = -static_cast<C>((active & kLaneBits[lane]) == 0);
    C old;
    std::memcpy(&old, destination + (lane * sizeof(C)), sizeof(C));
    merged[lane] = (old & keep) | (cells[lane] & ~keep);
  }
  StoreLanes(destination, merged);
}

template <typename C>
Lanes<C> Broadcast(C cell) {
  Lanes<C> cells;
  cells.fill(cell);
  return cells;
}

// The lanes whose address is `step_bytes` past that of the lane before.
LaneMask LanesThatStep(const Lanes<uint64_t>& addresses, uint64_t step_bytes) {
  LaneMask lanes = 0;
  for (int lane = 1; lane < kWarpSize; ++lane) {
    lanes |= addresses[lane] - addresses[lane - 1] == step_bytes ? kLaneBits[lane] : 0;
  }
  return lanes;
}

const char* Describe(Access access) {
  if (access == Access::kWrite) return "write";
  if (access == Access::kAtomic) return "atomic update";
  return access == Access::kCachedRead ? "read through the read-only cache" : "read";
}

bool IsStore(Access access) { return access == Access::kWrite || access == Access::kAtomic; }

Space SpaceOfGeneric(uint64_t address) {
  const uint64_t window = address >> kWindowShift;
  return window < static_cast<uint64_t>(Space::kGeneric) ? static_cast<Space>(window)
                                                         : Space::kGlobal;
}

}  // namespace

Warp::Warp(const Kernel& kernel, LaunchMemory& memory)
    : memory_(memory),
      register_storage_(kernel.register_bytes / sizeof(CacheLine)),
      registers_(reinterpret_cast<std::byte*>(register_storage_.data())),
      local_bytes_(kernel.local_bytes),
      local_(kernel.local_bytes * kWarpSize) {
  for (const Constant& constant : kernel.constants) Fill(constant.place, constant.bits);
}

void Warp::Start(uint32_t first_thread) {
  first_thread_ = first_thread;
  active_ = kAllLanes;
  std::ranges::fill(local_, kPoison);
}

LaneMask Warp::Ballot(Register predicate) const {
  return LanesWhere([&](int lane) { return Read<bool>(predicate, lane); });
}

void Warp::Fill(Register destination, uint64_t bits) {
  if (destination.is_wide) {
    Write(destination, Broadcast(bits));
  } else {
    Write(destination, Broadcast(static_cast<uint32_t>(bits)));
  }
}

void Warp::Blend(Register destination, const Lanes<uint32_t>& cells) {
  BlendCells(CellsOf(destination), cells, active_);
}

void Warp::Blend(Register destination, const Lanes<uint64_t>& cells) {
  BlendCells(CellsOf(destination), cells, active_);
}

Lanes<uint64_t> Warp::Addresses(const Instruction& instruction) const {
  const Register base = instruction.operands[0];
  Lanes<uint64_t> addresses;
  const auto add_offset = [&]<typename C>(C offset_bytes) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = Read<C>(base, lane) + offset_bytes;
  };
  if (base.is_wide) {
    add_offset(static_cast<uint64_t>(instruction.offset_bytes));
  } else {
    add_offset(static_cast<uint32_t>(instruction.offset_bytes));
  }
  return addresses;
}

void Warp::Resolve(const Instruction& instruction, size_t size_bytes, Lanes<std::byte*>& places) {
  const Lanes<uint64_t> addresses = Addresses(instruction);
  const bool is_common = instruction.space == Space::kGlobal || instruction.space == Space::kShared;
  const LaneMask followers = is_common ? active_ & (active_ << 1) : 0;
  const LaneMask adjacent = followers & LanesThatStep(addresses, size_bytes);
  // Once two lanes have read an address, further readers change nothing that is recorded.
  LaneMask repeats = 0;
  if (adjacent != followers && !IsStore(instruction.access)) {
    repeats = followers & LanesThatStep(addresses, 0);
    repeats &= repeats << 1;
  }

  for (LaneMask rest = active_; rest != 0;) {
    const int first = std::countr_zero(rest);
    int end = first + 1;
    if ((repeats & kLaneBits[first]) != 0) {
      end = first + std::countr_one(repeats >> first);
      std::fill(places.begin() + first, places.begin() + end, places[first - 1]);
    } else {
      end += std::countr_one(adjacent >> first >> 1);
      std::byte* place = ResolveRun(instruction.space, instruction.access,
                                    {first, end - first, addresses[first], size_bytes});
      for (int lane = first; lane < end; ++lane, place += size_bytes) places[lane] = place;
    }
    rest &= static_cast<LaneMask>(uint64_t{kAllLanes} << end);
  }
}

std::byte* Warp::ResolveRun(Space space, Access access, LaneRun run) {
  current_lane_ = run.first_lane;
  if (space == Space::kGeneric) {
    space = SpaceOfGeneric(run.address);
    run.address -= WindowOf(space);
  }
  if ((run.address & (run.element_bytes - 1)) != 0) {
    throw Fault(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned ", Describe(access), " of ",
                run.element_bytes, " bytes at ", FormatAddress(run.address));
  }
  if (space == Space::kLocal || space == Space::kParameter) return ResolvePrivate(space, run);

  AddressSpace& memory = space == Space::kShared ? memory_.shared : memory_.global;
  Region& region = memory.Find(run.address, run.element_bytes);
  const size_t size_bytes = run.count * run.element_bytes;
  if (!region.Holds(run.address, size_bytes)) {
    const size_t inside = (region.base() + region.size_bytes() - run.address) / run.element_bytes;
    current_lane_ += static_cast<int>(inside);
    memory.Find(run.address + (inside * run.element_bytes), run.element_bytes);  // Throws.
  }

  CheckRaces(region, space, access, run);
  if (access == Access::kWrite) {
    region.SetWritten(run.address, size_bytes);
  } else if (const size_t good = region.WrittenPrefix(run.address, size_bytes); good < size_bytes) {
    current_lane_ += static_cast<int>(good / run.element_bytes);
    throw Fault(CUDA_ERROR_LAUNCH_FAILED, Describe(access), " of unwritten memory at ",
                FormatAddress(run.address + good), ", ", region.Locate(run.address + good));
  }
  return region.At(run.address);
}

std::byte* Warp::ResolvePrivate(Space space, const LaneRun& run) {
  const bool is_local = space == Space::kLocal;
  const size_t limit_bytes = is_local ? local_bytes_ : memory_.parameters.size();
  if (run.address > limit_bytes || run.element_bytes > limit_bytes - run.address) {
    throw Fault(CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds, at offset ",
                static_cast<int64_t>(run.address), " of ", limit_bytes, " bytes of ",
                is_local ? "local memory" : "parameters");
  }
  return is_local ? &local_[(run.first_lane * local_bytes_) + run.address]
                  : &memory_.parameters[run.address];
}

void Warp::CheckRaces(Region& region, Space space, Access access, const LaneRun& run) {
  Clock clock = memory_.clock;
  if (space == Space::kShared) {
    clock.block_start = 1;  // What earlier blocks did, they did to copies of their own.
  } else if (region.races().empty()) {
    memory_.tracked_regions.push_back(&region);
  }
  const Stamp stamp = clock.stretch_start + first_thread_ + run.first_lane;
  const std::optional<Race> race = region.races().Record(
      {access, run.address - region.base(), run.element_bytes, run.count, stamp}, clock);
  if (!race) return;

  current_lane_ += race->element;
  const uint64_t address = run.address + (race->element * run.element_bytes);
  throw Fault(CUDA_ERROR_LAUNCH_FAILED, "race at ", FormatAddress(address), ", ",
              region.Locate(address), ": this ", Describe(access), " is not ordered with the ",
              Describe(race->other_access), " by thread ",
              (race->other_stamp - 1) % memory_.block_threads,
              race->other_stamp < clock.block_start ? " of another block" : " of the same block");
}

}  // namespace gradwire::cuda_sim
