#include "core/cuda/cuda_device.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/cuda/executable.h"
#include "core/cuda/nccl_communicator.h"
#include "core/cuda/nvml.h"
#include "core/cuda/nvrtc.h"

namespace gradwire {
namespace cuda {
namespace {

template <typename Byte, typename Piece>
std::vector<Region<Byte>> RegionsOf(absl::Span<const Piece> pieces) {
  std::vector<Region<Byte>> regions;
  regions.reserve(pieces.size());
  for (const auto& [buffer, offset, bytes] : pieces) {
    regions.push_back({buffer->address() + offset, std::ssize(bytes), {{0, bytes}}});
  }
  return regions;
}

class CudaDevice : public Device {
 public:
  CudaDevice(const CudaOptions& options, std::unique_ptr<Context> context)
      : options_(options),
        context_(std::move(context)),
        pool_(context_->MakeAllocator(), options.memory_limit_bytes > 0
                                             ? options.memory_limit_bytes
                                             : context_->card().memory_bytes),
        library_pool_(context_->MakeAllocator(), context_->card().memory_bytes),
        kernels_(*context_, options.kernel_cache_bytes, options.kernel_folder,
                 options.kernel_folder_bytes) {
    if (options.kernel_folder.empty() || kernels_.has_folder() || options.warn == nullptr) return;
    options.warn(
        "compiled kernels are not kept: the cache's folder must be one that this user owns, and "
        "nobody else can write to");
  }

  absl::Status Start() {
    GW_RETURN_IF_ERROR(LoadNvrtc());
    GW_ASSIGN_OR_RETURN(call_staging_,
                        Staging::Open(*context_, context_->stream(), options_.staging_bytes));
    GW_ASSIGN_OR_RETURN(
        staging_, Staging::Open(*context_, context_->transfer_stream(), options_.staging_bytes));
    GW_ASSIGN_OR_RETURN(blas_, Blas::Open(*context_, library_pool_));
    return absl::OkStatus();
  }

  std::string name() const override { return absl::StrCat("cuda:", options_.ordinal); }

  std::string description() const override {
    const CardInfo& card = context_->card();
    return absl::StrCat(card.name, " (sm_", card.architecture, ", ", card.multiprocessors,
                        " multiprocessors, ", card.memory_bytes >> 20, " MiB)");
  }

  MemoryUsage memory_usage() const override { return pool_.usage(); }
  std::optional<double> utilization() const override { return utilization_.Read(); }
  bool is_lost() const override { return context_->is_lost(); }

  void TrimMemory() override {
    const Context::Turn turn(*context_);
    pool_.Trim();
  }

  CompileOptions compile_options() const override {
    return {.min_parallel_rows = context_->card().multiprocessors / 4,
            // Earlier cards have no bfloat16.
            .has_narrow_matmul = context_->card().architecture >= 80};
  }

  absl::StatusOr<std::unique_ptr<Executable>> Load(Plan plan, const LoadOptions& options,
                                                   CallStats& stats) override {
    std::vector<absl::string_view> bytes;
    bytes.reserve(plan.literals.size());
    for (const HostTensor& literal : plan.literals) bytes.emplace_back(literal.bytes);
    GW_ASSIGN_OR_RETURN(std::vector<BufferRef> literals, Upload(bytes, stats));
    Stopwatch stopwatch;
    auto executable = MakeExecutable({*context_, pool_, *call_staging_, *blas_, kernels_, turns_},
                                     std::move(plan), std::move(literals),
                                     {.multiprocessors = context_->card().multiprocessors,
                                      .max_32_bit_offset = options_.max_32_bit_offset,
                                      .deterministic = options.deterministic},
                                     options.allows_tf32);
    stats.compile_seconds += stopwatch.Lap();
    return executable;
  }

  absl::StatusOr<std::vector<BufferRef>> Upload(absl::Span<const absl::string_view> tensors,
                                                CallStats& stats) override {
    if (tensors.empty()) return std::vector<BufferRef>();
    std::vector<int64_t> sizes_bytes;
    sizes_bytes.reserve(tensors.size());
    for (const absl::string_view bytes : tensors) sizes_bytes.push_back(std::ssize(bytes));
    GW_ASSIGN_OR_RETURN(const auto buffers, Allocate(sizes_bytes, stats));
    std::vector<WrittenPiece> pieces;
    pieces.reserve(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) pieces.push_back({buffers[i].get(), 0, tensors[i]});
    GW_RETURN_IF_ERROR(Write(pieces, stats));
    return std::vector<BufferRef>(buffers.begin(), buffers.end());
  }

  absl::StatusOr<std::vector<std::string>> Download(absl::Span<const BufferRef> buffers,
                                                    CallStats& stats) override {
    std::vector<std::string> tensors(buffers.size());
    if (buffers.empty()) return tensors;
    std::vector<Region<char>> regions;
    for (size_t i = 0; i < buffers.size(); ++i) {
      tensors[i].resize(buffers[i]->size_bytes());
      regions.push_back(
          {buffers[i]->address(), buffers[i]->size_bytes(), {{0, absl::MakeSpan(tensors[i])}}});
    }
    GW_RETURN_IF_ERROR(Transfer(stats, [&] { return staging_->Download(regions, stats); }));
    return tensors;
  }

  absl::StatusOr<std::vector<std::shared_ptr<Buffer>>> Allocate(
      absl::Span<const int64_t> sizes_bytes, CallStats& /*stats*/) override {
    std::vector<std::shared_ptr<Buffer>> buffers;
    const Context::Turn turn(*context_);
    for (const int64_t size_bytes : sizes_bytes) {
      GW_ASSIGN_OR_RETURN(buffers.emplace_back(), pool_.Allocate(size_bytes));
    }
    return buffers;
  }

  absl::Status Write(absl::Span<const WrittenPiece> pieces, CallStats& stats) override {
    const auto regions = RegionsOf<const char>(pieces);
    return Transfer(stats, [&] {
      absl::Status status = staging_->Upload(regions, stats);
      status.Update(staging_->Wait(stats));
      return status;
    });
  }

  absl::Status Read(absl::Span<const ReadPiece> pieces, CallStats& stats) override {
    const auto regions = RegionsOf<char>(pieces);
    return Transfer(stats, [&] { return staging_->Download(regions, stats); });
  }

  absl::StatusOr<std::unique_ptr<Communicator>> Join(const Membership& membership) override {
    return JoinOverNccl(*context_, membership);
  }

 private:
  template <typename Work>
  absl::Status Transfer(CallStats& stats, const Work& work) {
    Stopwatch stopwatch;
    const absl::MutexLock lock(&staging_mutex_);
    stats.queue_seconds += stopwatch.Lap();
    absl::Status status = work();
    stats.compute_seconds += stopwatch.Lap();
    return status;
  }

  const CudaOptions options_;
  const std::unique_ptr<Context> context_;
  const UtilizationProbe utilization_{context_->card()};
  FairQueue turns_;
  MemoryPool pool_;
  MemoryPool library_pool_;  // For cuBLAS's workspace, which isn't the clients' to answer for.
  KernelCache kernels_;
  std::unique_ptr<Staging> call_staging_;
  absl::Mutex staging_mutex_;
  std::unique_ptr<Staging> staging_;
  std::unique_ptr<Blas> blas_;
};

}  // namespace
}  // namespace cuda

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& options) {
  GW_ASSIGN_OR_RETURN(auto context, cuda::Context::Open(options.ordinal));
  auto device = std::make_unique<cuda::CudaDevice>(options, std::move(context));
  GW_RETURN_IF_ERROR(device->Start());
  return std::unique_ptr<Device>(std::move(device));
}

}  // namespace gradwire
