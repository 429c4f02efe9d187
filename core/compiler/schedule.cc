#include "core/compiler/schedule.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <set>
#include <utility>

#include "core/base/math.h"

namespace gradwire {
namespace {

// Keeps sums of sizes far from overflowing.
constexpr int64_t kMaxArenaBytes = int64_t{1} << 50;

// Best fit, in an arena that grows at its end.
class Arena {
 public:
  int64_t size_bytes() const { return size_bytes_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [gap_bytes, offset] = *fit;
      RemoveGap(offset);
      if (gap_bytes > bytes) AddGap(offset + bytes, gap_bytes - bytes);
      return offset;
    }
    const int64_t offset = size_bytes_ - RemoveGapEndingAt(size_bytes_);
    size_bytes_ = offset + bytes;
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    const int64_t before = RemoveGapEndingAt(offset);
    AddGap(offset - before, before + bytes + RemoveGap(offset + bytes));
  }

 private:
  void AddGap(int64_t offset, int64_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  // Each returns the gap's size, or 0 where there is none.
  int64_t RemoveGap(int64_t offset) {
    const auto gap = by_offset_.extract(offset);
    if (gap.empty()) return 0;
    by_size_.erase({gap.mapped(), offset});
    return gap.mapped();
  }

  int64_t RemoveGapEndingAt(int64_t end) {
    const auto next = by_offset_.lower_bound(end);
    if (next == by_offset_.begin()) return 0;
    const auto [offset, bytes] = *std::prev(next);
    return offset + bytes == end ? RemoveGap(offset) : 0;
  }

  int64_t size_bytes_ = 0;
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

BufferUses UsesOf(const MatmulCall& call) {
  return {{call.a.buffer, call.b.buffer}, {call.result}};
}

BufferUses UsesOf(const StridedMatmul& call) {
  return {{call.a.buffer, call.b.buffer}, {call.result.buffer}};
}

BufferUses UsesOf(const Kernel& kernel) {
  BufferUses uses;
  for (const Instruction& instruction : kernel.instructions) {
    if (instruction.access.buffer >= 0) uses.read.push_back(instruction.access.buffer);
  }
  for (const Sink& sink : kernel.sinks) uses.written.push_back(sink.access.buffer);
  return uses;
}

BufferUses UsesOf(const KernelBatch& batch) {
  BufferUses uses;
  for (const auto& [kernel, bindings] : batch.members) {
    const BufferUses own = UsesOf(batch.kernels[kernel]);
    for (const int binding : own.read) uses.read.push_back(bindings[binding].buffer);
    for (const int binding : own.written) uses.written.push_back(bindings[binding].buffer);
  }
  return uses;
}

// Follows the temporaries while the steps are put in order.
class LiveBuffers {
 public:
  explicit LiveBuffers(const Plan& plan)
      : buffers_(plan.buffers), readers_(buffers_.size()), is_born_(buffers_.size()) {
    for (const Step& step : plan.steps) {
      BufferUses& uses = uses_.emplace_back(gradwire::UsesOf(step));
      for (auto* buffers : {&uses.read, &uses.written}) {
        std::sort(buffers->begin(), buffers->end());
        buffers->erase(std::unique(buffers->begin(), buffers->end()), buffers->end());
      }
      for (const int buffer : uses.read) ++readers_[buffer];
    }
  }

  const BufferUses& uses(int step) const { return uses_[step]; }

  bool FreesWhatItTakes(int step) const {
    double freed_bytes = 0;
    double taken_bytes = 0;
    for (const int buffer : uses_[step].read) {
      if (readers_[buffer] == 1) freed_bytes += ArenaBytesOf(buffer);
    }
    for (const int buffer : uses_[step].written) {
      if (!is_born_[buffer]) taken_bytes += ArenaBytesOf(buffer);
    }
    return freed_bytes > 0 && freed_bytes >= taken_bytes;
  }

  void Pass(int step) {
    for (const int buffer : uses_[step].read) --readers_[buffer];
    for (const int buffer : uses_[step].written) is_born_[buffer] = true;
  }

 private:
  double ArenaBytesOf(int buffer) const {
    const PlanBuffer& it = buffers_[buffer];
    return it.kind == PlanBuffer::Kind::kTemporary ? static_cast<double>(it.size_bytes) : 0;
  }

  const std::vector<PlanBuffer>& buffers_;
  std::vector<BufferUses> uses_;  // By step, with each buffer once.
  std::vector<int> readers_;      // By buffer: those still to come.
  std::vector<bool> is_born_;
};

}  // namespace

BufferUses UsesOf(const Step& step) {
  return std::visit([](const auto& each) { return UsesOf(each); }, step);
}

void ReorderSteps(Plan& plan, std::vector<int> ranks) {
  // No buffer is written after it has been read, so each step waits only for earlier writers.
  const int step_count = Count(plan.steps);
  std::vector<std::vector<int>> followers(step_count);
  std::vector<int> waits(step_count);
  std::vector<int> last_writer(plan.buffers.size(), -1);
  LiveBuffers live(plan);
  for (int step = 0; step < step_count; ++step) {
    const BufferUses& uses = live.uses(step);
    for (const auto* buffers : {&uses.read, &uses.written}) {
      for (const int buffer : *buffers) {
        if (last_writer[buffer] < 0) continue;
        followers[last_writer[buffer]].push_back(step);
        ++waits[step];
      }
    }
    for (const int buffer : uses.written) last_writer[buffer] = step;
  }

  // A step that joins the work of several places in the program is as urgent as the first of them.
  for (int step = step_count - 1; step >= 0; --step) {
    for (const int follower : followers[step]) ranks[step] = std::min(ranks[step], ranks[follower]);
  }

  using Ranked = std::pair<int, int>;
  std::priority_queue<Ranked, std::vector<Ranked>, std::greater<>> ready;
  const auto add_ready = [&](int step) {
    ready.emplace(live.FreesWhatItTakes(step) ? -1 : ranks[step], step);
  };
  for (int step = 0; step < step_count; ++step) {
    if (waits[step] == 0) add_ready(step);
  }
  std::vector<Step> ordered;
  ordered.reserve(step_count);
  while (!ready.empty()) {
    const int step = ready.top().second;
    ready.pop();
    live.Pass(step);
    ordered.push_back(std::move(plan.steps[step]));
    for (const int follower : followers[step]) {
      if (--waits[follower] == 0) add_ready(follower);
    }
  }
  plan.steps = std::move(ordered);
}

void PlanMemory(Plan& plan) {
  std::vector<std::vector<int>> born(plan.steps.size());
  std::vector<int> last_use(plan.buffers.size(), -1);
  for (int step = 0; step < Count(plan.steps); ++step) {
    const BufferUses uses = UsesOf(plan.steps[step]);
    for (const auto* buffers : {&uses.read, &uses.written}) {
      for (const int buffer : *buffers) {
        if (plan.buffers[buffer].kind != PlanBuffer::Kind::kTemporary) continue;
        if (std::exchange(last_use[buffer], step) < 0) born[step].push_back(buffer);
      }
    }
  }

  Arena arena;
  std::vector<std::vector<int>> dying(plan.steps.size());
  const auto bytes_of = [&](int buffer) {
    return RoundUp(plan.buffers[buffer].size_bytes, kBufferAlignment);
  };
  for (int step = 0; step < Count(plan.steps); ++step) {
    for (const int buffer : born[step]) {
      plan.buffers[buffer].arena_offset = arena.Take(bytes_of(buffer));
      dying[last_use[buffer]].push_back(buffer);
      if (arena.size_bytes() > kMaxArenaBytes) {
        throw GraphError(absl::ResourceExhaustedError(
            "the graph's intermediate values need more memory than any device has"));
      }
    }
    for (const int buffer : dying[step]) {
      arena.Give(plan.buffers[buffer].arena_offset, bytes_of(buffer));
    }
  }
  plan.arena_bytes = arena.size_bytes();
}

}  // namespace gradwire
