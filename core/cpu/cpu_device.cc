#include "core/cpu/cpu_device.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/cpu/executable.h"
#include "core/cpu/gloo_communicator.h"
#include "core/cpu/host.h"
#include "core/cpu/matmul.h"
#include "core/cpu/simd/routines.h"

namespace gradwire {
namespace {

char* CharsOf(const Buffer& buffer) { return reinterpret_cast<char*>(cpu::DataOf(buffer)); }

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, int64_t memory_limit_bytes)
      : resources_{.memory = MemoryPool(cpu::NewHostAllocator(), memory_limit_bytes),
                   .threads = cpu::ThreadPool(threads)} {}

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    const int threads = resources_.threads.threads();
    return absl::StrCat(threads, threads == 1 ? " thread" : " threads", " with ",
                        cpu::InstructionSetName());
  }

  MemoryUsage memory_usage() const override { return resources_.memory.usage(); }
  void TrimMemory() override { resources_.memory.Trim(); }

  CompileOptions compile_options() const override {
    return {.min_parallel_rows = resources_.threads.threads(), .has_strided_matmul = true};
  }

  absl::StatusOr<std::unique_ptr<Executable>> Load(Plan plan, const LoadOptions& /*options*/,
                                                   CallStats& stats) override {
    Stopwatch stopwatch;
    std::unique_ptr<Executable> executable = cpu::LoadPlan(std::move(plan), resources_);
    stats.compile_seconds += stopwatch.Lap();
    return executable;
  }

  absl::StatusOr<std::vector<BufferRef>> Upload(absl::Span<const absl::string_view> tensors,
                                                CallStats& /*stats*/) override {
    std::vector<BufferRef> buffers;
    for (const absl::string_view bytes : tensors) {
      GW_ASSIGN_OR_RETURN(BufferRef buffer, resources_.memory.Allocate(std::ssize(bytes)));
      bytes.copy(CharsOf(*buffer), bytes.size());
      buffers.push_back(std::move(buffer));
    }
    return buffers;
  }

  absl::StatusOr<std::vector<std::string>> Download(absl::Span<const BufferRef> buffers,
                                                    CallStats& /*stats*/) override {
    std::vector<std::string> tensors;
    for (const BufferRef& buffer : buffers) {
      GW_ASSIGN_OR_RETURN(std::string bytes,
                          cpu::CopyToString(cpu::DataOf(*buffer), buffer->size_bytes()));
      tensors.push_back(std::move(bytes));
    }
    return tensors;
  }

  absl::StatusOr<std::vector<std::shared_ptr<Buffer>>> Allocate(
      absl::Span<const int64_t> sizes_bytes, CallStats& /*stats*/) override {
    std::vector<std::shared_ptr<Buffer>> buffers;
    for (const int64_t size_bytes : sizes_bytes) {
      GW_ASSIGN_OR_RETURN(buffers.emplace_back(), resources_.memory.Allocate(size_bytes));
    }
    return buffers;
  }

  absl::Status Write(absl::Span<const WrittenPiece> pieces, CallStats& stats) override {
    Stopwatch stopwatch;
    for (const auto& [buffer, offset, bytes] : pieces) {
      std::copy_n(bytes.data(), bytes.size(), CharsOf(*buffer) + offset);
    }
    stats.compute_seconds += stopwatch.Lap();
    return absl::OkStatus();
  }

  absl::Status Read(absl::Span<const ReadPiece> pieces, CallStats& stats) override {
    Stopwatch stopwatch;
    for (const auto& [buffer, offset, bytes] : pieces) {
      std::copy_n(CharsOf(*buffer) + offset, bytes.size(), bytes.data());
    }
    stats.compute_seconds += stopwatch.Lap();
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Communicator>> Join(const Membership& membership) override {
    return cpu::JoinOverGloo(membership);
  }

 private:
  cpu::Resources resources_;
};

}  // namespace

std::unique_ptr<Device> OpenCpuDevice(const CpuOptions& options) {
  cpu::WarmUpMatmul();
  // The rest is for messages, plans and the libraries.
  const int64_t default_limit_bytes = cpu::UsableMemoryBytes() / 4 * 3;
  return std::make_unique<CpuDevice>(
      options.threads > 0 ? options.threads : cpu::UsableCores(),
      options.memory_limit_bytes > 0 ? options.memory_limit_bytes : default_limit_bytes);
}

}  // namespace gradwire
