#include "core/cpu/program.h"

#include <algorithm>
#include <bit>

#include "core/base/math.h"
#include "core/cpu/lowering.h"
#include "core/cpu/prefetching.h"
#include "core/cpu/strands.h"

namespace gradwire::cpu {
namespace {

template <typename Visitor>
void ForEachRegister(const Operation& operation, const Visitor& visit) {
  for (const int operand : operation.operands) visit(operand);
  if (operation.result != kNone) visit(operation.result);
}

// Gives the registers their offsets. The last one freed is reused first, since it is in the cache.
class ScratchLayout {
 public:
  explicit ScratchLayout(std::vector<Register>& registers)
      : registers_(registers),
        uses_left_(registers.size()),
        size_bytes_(RoundUp(Count(registers) * int64_t{sizeof(Operand)}, kCacheLineBytes)) {
    for (Register& reg : registers_) {
      reg.size_bytes = RoundUp(reg.size_bytes, kCacheLineBytes);
      if (reg.is_pinned) Place(reg);
    }
  }

  void Add(const Stage& stage) {
    for (const Operation& operation : stage) {
      ForEachRegister(operation, [&](int id) { ++uses_left_[id]; });
    }
    for (const Operation& operation : stage) {
      ForEachRegister(operation, [&](int id) { Place(registers_[id]); });
      ForEachRegister(operation, [&](int id) {
        if (--uses_left_[id] == 0 && !registers_[id].is_pinned) free_.push_back(id);
      });
    }
  }

  int64_t size_bytes() const { return size_bytes_; }

 private:
  void Place(Register& reg) {
    if (reg.offset_bytes != 0) return;
    const auto match = std::find_if(free_.rbegin(), free_.rend(), [&](int id) {
      return registers_[id].size_bytes == reg.size_bytes;
    });
    if (match != free_.rend()) {
      reg.offset_bytes = registers_[*match].offset_bytes;
      free_.erase(std::next(match).base());
    } else {
      reg.offset_bytes = size_bytes_;
      size_bytes_ += reg.size_bytes;
    }
  }

  std::vector<Register>& registers_;
  std::vector<int> uses_left_;
  std::vector<int> free_;
  int64_t size_bytes_;
};

template <typename T>
int64_t CapacityBytes(const std::vector<T>& elements) {
  return static_cast<int64_t>(elements.capacity() * sizeof(T));
}

}  // namespace

int64_t BitsOf(Scalar value, DType lane_type) {
  if (lane_type == DType::kFloat32) return std::bit_cast<int32_t>(static_cast<float>(value.real()));
  return value.integer();
}

bool OutgrowsCaches(int64_t points, int threads) {
  // In float32, 1 MiB for each core: about what the last-level cache can spare. The size that the
  // system reports is no guide, since a virtual machine gives the whole socket's.
  return points >= int64_t{std::max(threads, 8)} << 18;
}

TileProgram BuildProgram(const Kernel& kernel, int threads, bool streams) {
  TileProgram program = Lower(kernel, ChooseTiling(kernel, threads));
  program.streams = streams;
  FormStrands(program);
  AddPrefetching(program);

  ScratchLayout layout(program.registers);
  TileProgram::ForEachStage(program, [&](const Stage& stage) { layout.Add(stage); });
  program.scratch_bytes = layout.size_bytes();
  for (int id = 0; id < Count(program.registers); ++id) {
    if (program.registers[id].moves()) program.moving_registers.push_back(id);
  }
  return program;
}

int64_t FootprintBytes(const TileProgram& program) {
  int64_t bytes = CapacityBytes(program.registers) + CapacityBytes(program.views) +
                  CapacityBytes(program.reductions);
  TileProgram::ForEachStage(program, [&](const Stage& stage) {
    bytes += int64_t{sizeof(Stage)} + CapacityBytes(stage);
    for (const Operation& operation : stage) bytes += CapacityBytes(operation.links);
  });
  return bytes;
}

}  // namespace gradwire::cpu
