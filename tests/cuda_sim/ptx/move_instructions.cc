// Instructions that move bits between registers and between lanes.
#include <cstdint>

#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

// The parts of a packed value, lowest first, are each `part_bits` wide.
template <typename T>
void DecodePack(Statement& s, const std::vector<Value>& parts, uint32_t part_bits) {
  Value packed;
  for (uint32_t index = 0; index < parts.size(); ++index) {
    const Value mask{.bits = ~uint32_t{0} >> (32 - part_bits)};
    packed = s.Compute({packed, parts[index], mask, {.bits = uint64_t{index} * part_bits}},
                       [](T low, uint32_t part, uint32_t part_mask, uint32_t shift) -> T {
                         return low | (T{part & part_mask} << shift);
                       });
  }
  s.Map(s.value(0), {packed}, [](T a) { return a; });
}

template <typename T>
void DecodeUnpack(Statement& s, const std::vector<Value>& parts, uint32_t part_bits) {
  for (uint32_t index = 0; index < parts.size(); ++index) {
    s.Map(parts[index], {s.value(1), {.bits = uint64_t{index} * part_bits}},
          [](T a, uint32_t shift) -> uint32_t { return a >> shift; });
  }
}

template <typename T>
void DecodeMoveOfCells(Statement& s, uint32_t bits) {
  const std::vector<Value> results = s.operand(0).values;
  const std::vector<Value> sources = s.operand(1).values;
  if (s.opcode() == "selp") {
    s.Map([](T a, T b, bool first) { return first ? a : b; });
  } else if (sources.size() > 1) {
    DecodePack<T>(s, sources, bits / sources.size());
  } else if (results.size() > 1) {
    DecodeUnpack<T>(s, results, bits / results.size());
  } else {
    s.Map([](T a) { return a; });
  }
}

enum class ShuffleMode : uint8_t { kUp, kDown, kButterfly, kIndex };

// The lane to read, or -1 if it lies outside the segment.
template <ShuffleMode kMode>
int SourceLane(int lane, int argument, int bounds) {
  const int segment_mask = (bounds >> 8) & 31;
  const int first = lane & segment_mask;
  const int limit = first | (bounds & 31 & ~segment_mask);
  argument &= 31;
  if constexpr (kMode == ShuffleMode::kUp) return lane - argument >= limit ? lane - argument : -1;
  int source = first | (argument & ~segment_mask);
  if constexpr (kMode == ShuffleMode::kDown) source = lane + argument;
  if constexpr (kMode == ShuffleMode::kButterfly) source = lane ^ argument;
  return source <= limit ? source : -1;
}

// Operands: result, value, argument, bounds, members, whether the source was in range.
template <ShuffleMode kMode>
void RunShuffle(Warp& warp, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  Lanes<uint32_t> results{};
  Lanes<uint32_t> is_in_range{};
  ForEachLane(warp.active(), [&](int lane) {
    const int wanted = SourceLane<kMode>(lane, warp.Read<int>(operands[2], lane),
                                         warp.Read<int>(operands[3], lane));
    const int source = wanted < 0 ? lane : wanted;
    const LaneMask members = warp.Read<LaneMask>(operands[4], lane) & warp.active();
    for (const int needed : {lane, source}) {
      if (((members >> needed) & 1) != 0) continue;
      warp.set_current_lane(lane);
      throw Fault(CUDA_ERROR_LAUNCH_FAILED, "the shuffle needs lane ", needed,
                  ", which has exited or is not in its mask");
    }
    results[lane] = warp.Read<uint32_t>(operands[1], source);
    is_in_range[lane] = wanted < 0 ? 0 : 1;
  });
  warp.Write(operands[0], results);
  warp.Write(operands[5], is_in_range);
}

}  // namespace

void DecodeMove(Statement& statement, Type type) {
  if (type.bits == 64) {
    DecodeMoveOfCells<uint64_t>(statement, type.bits);
  } else {
    DecodeMoveOfCells<uint32_t>(statement, type.bits);
  }
}

void DecodeShuffle(Statement& statement) {
  Instruction instruction{.flow = Flow::kShuffle};
  if (statement.Take("up")) instruction.run = RunShuffle<ShuffleMode::kUp>;
  if (statement.Take("down")) instruction.run = RunShuffle<ShuffleMode::kDown>;
  if (statement.Take("bfly")) instruction.run = RunShuffle<ShuffleMode::kButterfly>;
  if (statement.Take("idx")) instruction.run = RunShuffle<ShuffleMode::kIndex>;
  if (instruction.run == nullptr || !statement.Take("sync")) return;

  const std::vector<Value>& results = statement.operand(0).values;
  instruction.operands[0] = statement.Place(results[0], false);
  for (size_t index = 1; index <= 4; ++index) {
    instruction.operands[index] = statement.Place(statement.value(index), false);
  }
  instruction.operands[5] = results.size() > 1 ? statement.Place(results[1], false)
                                               : statement.builder().NewRegisters(false);
  statement.builder().Emit(instruction);
}

}  // namespace gradwire::cuda_sim
