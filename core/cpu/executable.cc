#include "core/cpu/executable.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/cpu/batch.h"
#include "core/cpu/interpreter.h"
#include "core/cpu/matmul.h"
#include "core/cpu/program.h"
#include "core/cpu/strided_product.h"

namespace gradwire::cpu {
namespace {

// A plan that threads would shorten by less than this runs on its caller alone, beside any others.
constexpr double kMinSharedWork = 100 * kWorkPerMicrosecond;

using LoadedStep = std::variant<TileProgram, Batch, Matmul, StridedProduct>;

int64_t Aligned(int64_t size_bytes) { return RoundUp(size_bytes, kBufferAlignment); }

// An empty string that can grow to this size without failing.
absl::StatusOr<std::string> ReserveString(int64_t size_bytes) {
  try {
    std::string bytes;
    bytes.reserve(size_bytes);
    return bytes;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the system has no memory for a result of ", size_bytes, " bytes"));
  }
}

// One run's walk through the steps.
class StepRunner {
 public:
  // Without `threads`, every part runs on the caller.
  StepRunner(const Plan& plan, ThreadPool* threads, RunMemory memory, std::byte* scratch,
             int64_t scratch_bytes, std::byte* shortcut_scratch)
      : plan_(plan),
        threads_(threads),
        memory_(memory),
        scratch_(scratch),
        scratch_bytes_(scratch_bytes),
        shortcut_scratch_(shortcut_scratch) {}

  absl::Status operator()(const TileProgram& program) {
    GW_RETURN_IF_ERROR(RunKernelParts(program.tiling.parts(), [&](int part, std::byte* scratch) {
      return RunPart(program, part, memory_, scratch, job_);
    }));
    FinishReductions(program, memory_);
    return absl::OkStatus();
  }

  absl::Status operator()(const Batch& batch) {
    GW_RETURN_IF_ERROR(RunKernelParts(batch.parts(), [&](int part, std::byte* scratch) {
      return batch.RunPart(part, memory_, scratch, job_);
    }));
    batch.FinishReductions(memory_, scratch_);
    return absl::OkStatus();
  }

  absl::Status operator()(const Matmul& matmul) {
    if (const SparseProduct* shortcut = matmul.FindShortcut(memory_.buffers)) {
      const absl::StatusOr<bool> is_done =
          shortcut->Run(memory_.buffers, shortcut_scratch_,
                        [&](int parts, ThreadPool::Task task) { return RunParts(parts, task); });
      if (!is_done.ok() || *is_done) return is_done.status();
    }
    if (matmul.own_loops() != nullptr) return (*this)(*matmul.own_loops());
    return RunParts(matmul.parts(), [&](int part, int /*thread*/) {
      if (const absl::Status status = matmul.RunPart(part, memory_.buffers); !status.ok()) {
        job_.Fail(status);
      }
    });
  }

  absl::Status operator()(const StridedProduct& product) {
    for (int round = 0; round < product.rounds(); ++round) {
      GW_RETURN_IF_ERROR(RunParts(product.parts_in(round), [&](int part, int thread) {
        product.RunPart(round, part, memory_.buffers, scratch_ + thread * scratch_bytes_, job_);
      }));
    }
    return absl::OkStatus();
  }

 private:
  template <typename RunOne>
  absl::Status RunKernelParts(int parts, const RunOne& run_one) {
    std::optional<IndexFault> earliest;
    GW_RETURN_IF_ERROR(RunParts(parts, [&](int part, int thread) {
      if (const auto fault = run_one(part, scratch_ + thread * scratch_bytes_)) {
        const absl::MutexLock lock(&fault_mutex_);
        KeepEarliest(earliest, *fault);
      }
    }));
    return earliest ? IndexFaultError(*earliest, plan_.index_sites) : absl::OkStatus();
  }

  absl::Status RunParts(int parts, ThreadPool::Task task) {
    const auto run_if_wanted = [&](int part, int thread) {
      if (part == 0 || job_.Check().ok()) task(part, thread);
    };
    if (threads_ != nullptr && parts > 1) {
      threads_->Run(parts, run_if_wanted);
    } else {
      for (int part = 0; part < parts; ++part) run_if_wanted(part, 0);
    }
    return job_.Check();
  }

  const Plan& plan_;
  ThreadPool* threads_;
  RunMemory memory_;
  std::byte* scratch_;
  int64_t scratch_bytes_;  // For each thread.
  std::byte* shortcut_scratch_;
  SharedJob job_;
  absl::Mutex fault_mutex_;
};

// A run takes one block of memory for all but the outputs that stay. It holds, in this order: the
// arena, the partials, the threads' scratch, the buffers' addresses, what is in transit, and last,
// since it often stays untouched, the scratch of products' shortcuts.
class CpuExecutable final : public Executable {
 public:
  CpuExecutable(Plan plan, Resources& resources) : plan_(std::move(plan)), resources_(resources) {
    const std::vector<Step> steps = std::exchange(plan_.steps, {});
    AddSteps(steps, resources.threads.threads());
    // Each part repeats some work, which one thread would gain nothing from.
    if (shared_work_ > 0 && !uses_threads()) AddSteps(steps, 1);
    for (HostTensor& literal : plan_.literals) literal.bytes.append(kOverreadBytes, '\0');
    footprint_bytes_ += plan_.footprint_bytes() + Count(steps_) * int64_t{sizeof(LoadedStep)};
  }

  absl::StatusOr<std::vector<Result>> Run(absl::Span<const Argument> arguments,
                                          absl::Span<const Residence> residences,
                                          CallStats& stats) override {
    GW_RETURN_IF_ERROR(CheckArguments(plan_, arguments, residences));
    Stopwatch stopwatch;
    if (uses_threads()) GW_RETURN_IF_ERROR(resources_.turns.Enter());
    stats.queue_seconds += stopwatch.Lap();
    const absl::Cleanup end_turn = [&] {
      const double seconds = stopwatch.Lap();
      stats.compute_seconds += seconds;
      if (uses_threads()) resources_.turns.Leave(seconds);
    };
    if (!plan_.written_inputs.empty()) JobScope::NeverStop();
    return Compute(arguments, residences, stats);
  }

  int64_t footprint_bytes() const override { return footprint_bytes_; }

 private:
  bool uses_threads() const { return shared_work_ >= kMinSharedWork; }

  // In place of any earlier ones.
  void AddSteps(absl::Span<const Step> steps, int threads) {
    steps_.clear();
    steps_.reserve(steps.size());
    shared_work_ = 0;
    footprint_bytes_ = 0;
    for (const Step& step : steps) std::visit([&](const auto& it) { AddStep(it, threads); }, step);
  }

  void AddStep(const Kernel& kernel, int threads) {
    TileProgram program =
        BuildProgram(kernel, threads, OutgrowsCaches(ElementCount(kernel.dims), threads));
    if (program.tiling.parts() > 1) shared_work_ += program.tiling.work;
    scratch_bytes_ = std::max(scratch_bytes_, Aligned(program.scratch_bytes));
    partials_bytes_ = std::max(partials_bytes_, Aligned(program.partials_bytes));
    footprint_bytes_ += FootprintBytes(program);
    steps_.emplace_back(std::move(program));
  }

  void AddStep(const KernelBatch& kernels, int threads) {
    Batch batch(kernels, threads);
    if (batch.parts() > 1) shared_work_ += batch.work();
    scratch_bytes_ = std::max(scratch_bytes_, Aligned(batch.scratch_bytes()));
    partials_bytes_ = std::max(partials_bytes_, batch.partials_bytes());
    footprint_bytes_ += batch.footprint_bytes();
    steps_.emplace_back(std::move(batch));
  }

  void AddStep(const MatmulCall& call, int threads) {
    Matmul matmul(call, threads);
    if (matmul.parts() > 1) shared_work_ += matmul.work();
    shortcut_bytes_ = std::max(shortcut_bytes_, matmul.shortcut_scratch_bytes());
    if (matmul.own_loops() != nullptr)
      scratch_bytes_ = std::max(scratch_bytes_, Aligned(matmul.own_loops()->scratch_bytes()));
    steps_.emplace_back(std::move(matmul));
  }

  void AddStep(const StridedMatmul& call, int threads) {
    StridedProduct product(call, threads);
    if (product.parts_in(0) > 1) shared_work_ += product.work();
    scratch_bytes_ = std::max(scratch_bytes_, Aligned(product.scratch_bytes()));
    steps_.emplace_back(std::move(product));
  }

  int64_t TransitBytes(absl::Span<const Argument> arguments,
                       absl::Span<const Residence> residences) const {
    int64_t bytes = 0;
    for (const Argument& argument : arguments) {
      const auto* on_host = std::get_if<absl::string_view>(&argument);
      if (on_host != nullptr) bytes += Aligned(std::ssize(*on_host));
    }
    for (int i = 0; i < Count(residences); ++i) {
      if (residences[i] == Residence::kHost) bytes += Aligned(plan_.outputs[i].size_bytes());
    }
    return bytes;
  }

  absl::StatusOr<std::vector<Result>> AllocateResults(absl::Span<const Residence> residences) {
    std::vector<Result> results(residences.size(), std::string());
    for (int i = 0; i < Count(residences); ++i) {
      const int64_t size_bytes = plan_.outputs[i].size_bytes();
      if (residences[i] == Residence::kHost) {
        GW_ASSIGN_OR_RETURN(results[i], ReserveString(size_bytes));
      } else {
        GW_ASSIGN_OR_RETURN(results[i], resources_.memory.Allocate(size_bytes));
      }
    }
    return results;
  }

  // Host arguments are copied, since they are neither aligned nor padded.
  std::byte* AddressOf(const PlanBuffer& buffer, absl::Span<const Argument> arguments,
                       absl::Span<const Result> results, std::byte* arena, std::byte*& transit) {
    const BufferRef* on_device = nullptr;
    switch (buffer.kind) {
      case PlanBuffer::Kind::kTemporary: return arena + buffer.arena_offset;
      case PlanBuffer::Kind::kLiteral:
        return reinterpret_cast<std::byte*>(plan_.literals[buffer.index].bytes.data());
      case PlanBuffer::Kind::kOutput:
        on_device = std::get_if<BufferRef>(&results[buffer.index]);
        break;
      case PlanBuffer::Kind::kInput:
        on_device = std::get_if<BufferRef>(&arguments[buffer.index]);
        if (const auto* bytes = std::get_if<absl::string_view>(&arguments[buffer.index])) {
          bytes->copy(reinterpret_cast<char*>(transit), bytes->size());
        }
        break;
    }
    if (on_device != nullptr) return DataOf(**on_device);
    return std::exchange(transit, transit + Aligned(buffer.size_bytes));
  }

  absl::StatusOr<std::vector<Result>> Compute(absl::Span<const Argument> arguments,
                                              absl::Span<const Residence> residences,
                                              CallStats& stats) {
    ThreadPool* threads = uses_threads() ? &resources_.threads : nullptr;
    const int64_t partials_at = Aligned(plan_.arena_bytes);
    const int64_t scratch_at = partials_at + partials_bytes_;
    const int64_t addresses_at =
        scratch_at + scratch_bytes_ * (threads != nullptr ? threads->threads() : 1);
    const int64_t transit_at =
        addresses_at + Aligned(Count(plan_.buffers) * int64_t{sizeof(std::byte*)});
    const int64_t shortcuts_at = transit_at + TransitBytes(arguments, residences);
    GW_ASSIGN_OR_RETURN(const BufferRef block,
                        resources_.memory.Allocate(shortcuts_at + shortcut_bytes_));
    GW_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults(residences));

    std::byte* const base = DataOf(*block);
    auto* addresses = reinterpret_cast<std::byte**>(base + addresses_at);
    std::byte* transit = base + transit_at;
    for (int i = 0; i < Count(plan_.buffers); ++i) {
      addresses[i] = AddressOf(plan_.buffers[i], arguments, results, base, transit);
    }

    StepRunner runner(plan_, threads, {addresses, base + partials_at}, base + scratch_at,
                      scratch_bytes_, base + shortcuts_at);
    for (const LoadedStep& step : steps_) {
      ++stats.launches;
      GW_RETURN_IF_ERROR(std::visit(runner, step));
    }
    stats.moved_bytes += plan_.moved_bytes;

    for (int i = 0; i < Count(plan_.buffers); ++i) {
      const PlanBuffer& buffer = plan_.buffers[i];
      if (buffer.kind == PlanBuffer::Kind::kOutput &&
          residences[buffer.index] == Residence::kHost) {
        std::get<std::string>(results[buffer.index])
            .append(reinterpret_cast<const char*>(addresses[i]), buffer.size_bytes);
      }
    }
    return results;
  }

  Plan plan_;  // Without its steps. Never changes after construction.
  Resources& resources_;
  std::vector<LoadedStep> steps_;
  double shared_work_ = 0;     // Of the steps that have several parts.
  int64_t scratch_bytes_ = 0;  // For each thread.
  int64_t shortcut_bytes_ = 0;
  int64_t partials_bytes_ = 0;
  int64_t footprint_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Executable> LoadPlan(Plan plan, Resources& resources) {
  return std::make_unique<CpuExecutable>(std::move(plan), resources);
}

absl::StatusOr<std::string> CopyToString(const std::byte* data, int64_t size_bytes) {
  if (size_bytes == 0) return std::string();
  GW_ASSIGN_OR_RETURN(std::string bytes, ReserveString(size_bytes));
  bytes.append(reinterpret_cast<const char*>(data), size_bytes);
  return bytes;
}

}  // namespace gradwire::cpu
