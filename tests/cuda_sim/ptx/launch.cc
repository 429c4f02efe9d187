#include "tests/cuda_sim/ptx/launch.h"

#include <algorithm>
#include <climits>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "tests/cuda_sim/fault.h"
#include "tests/cuda_sim/ptx/warp.h"

namespace gradwire::cuda_sim {
namespace {

// Runs a warp whose lanes may go separate ways. Lanes that meet at an instruction run on together.
class WarpRunner {
 public:
  WarpRunner(const Kernel& kernel, LaunchMemory& memory)
      : code_(kernel.code.data()), warp_(kernel, memory) {}

  Warp& warp() { return warp_; }
  bool has_exited() const { return live_ == 0; }
  // The instruction that faulted, or the barrier at which the warp waits.
  const Instruction& instruction() const { return code_[position_]; }

  void Start(uint32_t first_thread, uint32_t thread_count) {
    warp_.Start(first_thread);
    live_ = kAllLanes >> (kWarpSize - thread_count);
    paths_ = {{.position = 0, .lanes = live_}};
  }

  // Runs until every lane has exited or reached the barrier.
  void Run() {
    while (RunEarliestPath()) {
    }
    for (const Path& path : paths_) {
      position_ = path.position;
      warp_.set_current_lane(std::countr_zero(path.lanes));
      Require(instruction().flow == Flow::kBarrier, CUDA_ERROR_LAUNCH_FAILED,
              "deadlock: some lanes in the shuffle's mask never reach it");
    }
    Require(paths_.size() <= 1, CUDA_ERROR_LAUNCH_FAILED, "threads wait at different barriers");
  }

  void PassBarrier() { paths_ = {{.position = position_ + 1, .lanes = live_}}; }

 private:
  struct Path {
    int position;
    LaneMask lanes;
    bool is_waiting = false;
  };

  int Rank(const Path& path) const { return path.is_waiting ? INT_MAX : code_[path.position].rank; }

  std::vector<Path>::iterator Earliest() {
    return std::ranges::min_element(paths_, {}, [&](const Path& path) { return Rank(path); });
  }

  bool RunEarliestPath() {
    const auto earliest = Earliest();
    if (earliest == paths_.end() || earliest->is_waiting) return false;
    position_ = earliest->position;
    warp_.set_active(earliest->lanes);
    paths_.erase(earliest);

    const int yield_rank = paths_.empty() ? INT_MAX : Rank(*Earliest());
    while (instruction().rank < yield_rank) {
      if (!Step()) return true;
    }
    Park({position_, warp_.active()});
    return true;
  }

  // Returns whether the active lanes can go on together.
  bool Step() {
    const Instruction& next = instruction();
    if (next.flow == Flow::kNext) [[likely]] {
      next.run(warp_, next);
      ++position_;
      return true;
    }
    switch (next.flow) {
      case Flow::kShuffle: return Shuffle();
      case Flow::kJump: return Branch(kAllLanes);
      case Flow::kBranchIf: return Branch(warp_.Ballot(next.operands[0]));
      case Flow::kBranchUnless: return Branch(~warp_.Ballot(next.operands[0]));
      case Flow::kBarrier: Park({position_, warp_.active(), /*is_waiting=*/true}); return false;
      default:
        live_ &= ~warp_.active();
        for (Path& path : paths_) path.is_waiting = false;  // They may have waited for these.
        return false;
    }
  }

  bool Branch(LaneMask condition) {
    const LaneMask taken = warp_.active() & condition;
    if (taken == 0 || taken == warp_.active()) {
      position_ = taken == 0 ? position_ + 1 : instruction().target;
      return true;
    }
    Park({instruction().target, taken});
    Park({position_ + 1, warp_.active() & ~taken});
    return false;
  }

  bool Shuffle() {
    warp_.set_active(warp_.active() | Unpark(position_));
    LaneMask members = 0;
    ForEachLane(warp_.active(), [&](int lane) {
      members |= warp_.Read<LaneMask>(instruction().operands[4], lane);
    });
    if ((members & live_ & ~warp_.active()) != 0) {
      Park({position_, warp_.active(), /*is_waiting=*/true});
      return false;
    }
    instruction().run(warp_, instruction());
    ++position_;
    return true;
  }

  void Park(Path path) {
    path.lanes |= Unpark(path.position);
    paths_.push_back(path);
  }

  LaneMask Unpark(int position) {
    const auto found = std::ranges::find(paths_, position, &Path::position);
    if (found == paths_.end()) return 0;
    const LaneMask lanes = found->lanes;
    paths_.erase(found);
    return lanes;
  }

  const Instruction* code_;
  Warp warp_;
  int position_ = 0;
  LaneMask live_ = 0;
  std::vector<Path> paths_;  // The lanes that are not running. No two share a position.
};

class GridRunner {
 public:
  GridRunner(const Kernel& kernel, const Launch& launch, AddressSpace& global_memory)
      : kernel_(kernel),
        launch_(launch),
        memory_{.global = global_memory,
                .parameters = launch.parameters,
                .block_threads = launch.block[0] * launch.block[1] * launch.block[2]},
        thread_indices_((memory_.block_threads + kWarpSize - 1) / kWarpSize) {
    for (const SharedVariable& variable : kernel.shared_variables) {
      shared_regions_.push_back(&memory_.shared.Allocate(variable.name, variable.size_bytes));
    }
    for (uint32_t thread = 0; thread < memory_.block_threads; ++thread) {
      const Dim3 index = Unflatten(thread, launch.block);
      for (int axis = 0; axis < 3; ++axis) {
        thread_indices_[thread / kWarpSize][axis][thread % kWarpSize] = index[axis];
      }
    }
  }

  GridRunner(const GridRunner&) = delete;
  GridRunner& operator=(const GridRunner&) = delete;

  ~GridRunner() {
    for (Region* region : memory_.tracked_regions) region->races().Clear();
  }

  void Run() {
    const uint64_t block_count = uint64_t{launch_.grid[0]} * launch_.grid[1] * launch_.grid[2];
    for (uint64_t block = 0; block < block_count; ++block) {
      block_index_ = Unflatten(block, launch_.grid);
      RunBlock();
    }
  }

 private:
  using Runner = std::unique_ptr<WarpRunner>;

  static Dim3 Unflatten(uint64_t index, const Dim3& size) {
    return {static_cast<uint32_t>(index % size[0]),
            static_cast<uint32_t>(index / size[0] % size[1]),
            static_cast<uint32_t>(index / size[0] / size[1])};
  }

  void RunBlock() {
    for (Region* region : shared_regions_) {
      region->SetWritten(region->base(), region->size_bytes(), false);
    }
    memory_.clock.block_start = memory_.clock.stretch_start;
    for (uint32_t first = 0; first < memory_.block_threads; first += kWarpSize) {
      Advance(StartWarp(first));
    }
    EndStretch();
    while (!at_barrier_.empty()) {
      for (Runner& runner : std::exchange(at_barrier_, {})) {
        runner->PassBarrier();
        Advance(std::move(runner));
      }
      EndStretch();
    }
  }

  void EndStretch() {
    memory_.clock.stretch_start += memory_.block_threads;
    Require(memory_.clock.stretch_start < kStampLimit - kMaxBlockThreads, CUDA_ERROR_NOT_SUPPORTED,
            "kernel ", kernel_.name, " has too many threads to simulate");
  }

  // Without barriers, one register file serves every warp and stays in the processor's cache.
  Runner StartWarp(uint32_t first_thread) {
    if (idle_.empty()) idle_.push_back(NewRunner());
    Runner runner = std::move(idle_.back());
    idle_.pop_back();
    runner->Start(first_thread,
                  std::min<uint32_t>(kWarpSize, memory_.block_threads - first_thread));
    for (int axis = 0; axis < 3; ++axis) {
      runner->warp().Fill(SpecialRegister(Special::kBlock, axis), block_index_[axis]);
      runner->warp().Write(SpecialRegister(Special::kThread, axis),
                           thread_indices_[first_thread / kWarpSize][axis]);
    }
    return runner;
  }

  Runner NewRunner() {
    auto runner = std::make_unique<WarpRunner>(kernel_, memory_);
    for (int axis = 0; axis < 3; ++axis) {
      runner->warp().Fill(SpecialRegister(Special::kBlockSize, axis), launch_.block[axis]);
      runner->warp().Fill(SpecialRegister(Special::kGridSize, axis), launch_.grid[axis]);
    }
    Lanes<uint32_t> lanes;
    for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane] = lane;
    runner->warp().Write(SpecialRegister(Special::kLane), lanes);
    return runner;
  }

  void Advance(Runner runner) {
    try {
      runner->Run();
      Require(runner->has_exited() || at_barrier_.empty() ||
                  &at_barrier_[0]->instruction() == &runner->instruction(),
              CUDA_ERROR_LAUNCH_FAILED, "threads wait at different barriers");
    } catch (const Fault& fault) {
      throw Fault(fault.code(), "kernel ", kernel_.name, ", PTX line ", runner->instruction().line,
                  ", block (", absl::StrJoin(block_index_, ", "), "), thread ",
                  runner->warp().first_thread() + runner->warp().current_lane(), ": ",
                  fault.what());
    }
    std::vector<Runner>& next = runner->has_exited() ? idle_ : at_barrier_;
    next.push_back(std::move(runner));
  }

  const Kernel& kernel_;
  const Launch& launch_;
  LaunchMemory memory_;
  std::vector<std::array<Lanes<uint32_t>, 3>> thread_indices_;  // By warp and axis.
  std::vector<Region*> shared_regions_;
  Dim3 block_index_{};
  std::vector<Runner> idle_;
  std::vector<Runner> at_barrier_;
};

}  // namespace

void RunKernel(const Kernel& kernel, const Launch& launch, AddressSpace& global_memory) {
  GridRunner(kernel, launch, global_memory).Run();
}

}  // namespace gradwire::cuda_sim
