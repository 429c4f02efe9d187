#include "core/cuda/executable.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/cuda/batch.h"

namespace gradwire::cuda {
namespace {

// A loop of calls cycles through a few sets of addresses, each of which needs a graph of its own.
constexpr int kGraphsKept = 16;
constexpr int64_t kGraphBytesPerLaunch = 512;  // A guess at the driver's share.

struct KernelCall {
  int kernel;
  Launch launch;  // Less its source.
};
using Call = std::variant<KernelCall, MatmulCall>;

// One run's memory. Its workspace holds the arena, the scratch, what is uploaded, and what is
// downloaded, in that order.
struct Frame {
  BufferRef workspace;
  // Those of the plan's buffers; last, counting back as Parameter does, the table's, the fault's,
  // the scratch's and an immediate's 0.
  std::vector<uintptr_t> addresses;
  std::vector<uint64_t> table;
  Region<const char> upload;
  Region<char> download;
  std::vector<Result> results;
  FaultRecord fault;

  uintptr_t& At(int base) { return addresses[base >= 0 ? base : Count(addresses) + base]; }
  uint64_t ValueOf(Parameter parameter) { return At(parameter.base) + parameter.value; }
};

// Returns the offset in the region.
template <typename Byte>
int64_t Append(Region<Byte>& region, absl::Span<Byte> bytes) {
  const int64_t offset = RoundUp(region.size_bytes, kBufferAlignment);
  region.pieces.push_back({offset, bytes});
  region.size_bytes = offset + std::ssize(bytes);
  return offset;
}

class CudaExecutable : public Executable {
 public:
  CudaExecutable(const Runtime& runtime, Plan plan, std::vector<BufferRef> literals,
                 bool allows_tf32)
      : runtime_(runtime),
        plan_(std::move(plan)),
        literals_(std::move(literals)),
        allows_tf32_(allows_tf32) {}

  ~CudaExecutable() override {
    const Context::Turn turn(runtime_.context);
    graphs_ = Graphs(0);
  }

  absl::Status Generate(const CodegenOptions& options) {
    absl::flat_hash_map<std::string, int> numbers;
    std::vector<std::string> sources;
    absl::flat_hash_set<int> frozen;
    for (const Step& step : plan_.steps) {
      if (const auto* matmul = std::get_if<MatmulCall>(&step)) {
        calls_.emplace_back(*matmul);
        frozen.insert({matmul->a.buffer, matmul->b.buffer, matmul->result});
        continue;
      }
      const auto* batch = std::get_if<KernelBatch>(&step);
      KernelLaunches generated = batch != nullptr
                                     ? GenerateLaunches(*batch, options, table_)
                                     : GenerateLaunches(std::get<Kernel>(step), options);
      scratch_bytes_ = std::max(scratch_bytes_, generated.scratch_bytes);
      for (Launch& launch : generated.launches) {
        const auto [entry, is_new] =
            numbers.try_emplace(std::exchange(launch.source, {}), Count(sources));
        if (is_new) sources.push_back(entry->first);
        for (const Parameter parameter : launch.parameters) frozen.insert(parameter.base);
        footprint_bytes_ += Count(launch.parameters) * static_cast<int64_t>(sizeof(Parameter));
        calls_.emplace_back(KernelCall{entry->second, std::move(launch)});
      }
    }
    GW_ASSIGN_OR_RETURN(kernels_, runtime_.kernels.Get(sources));

    frozen_bases_.assign(frozen.begin(), frozen.end());
    checks_indices_ =
        frozen.contains(Parameter::kFault) ||
        absl::c_any_of(table_, [](Parameter each) { return each.base == Parameter::kFault; });
    table_.shrink_to_fit();
    footprint_bytes_ += Count(table_) * int64_t{sizeof(Parameter)};
    plan_.steps = std::vector<Step>();
    // The literals stay on the host too, and so count for their copies on the device.
    footprint_bytes_ +=
        plan_.footprint_bytes() + Count(calls_) * kGraphsKept * kGraphBytesPerLaunch;
    for (const LoadedKernel& kernel : kernels_) footprint_bytes_ += kernel.size_bytes;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Result>> Run(absl::Span<const Argument> arguments,
                                          absl::Span<const Residence> residences,
                                          CallStats& stats) override {
    GW_RETURN_IF_ERROR(CheckArguments(plan_, arguments, residences));
    Stopwatch stopwatch;
    GW_RETURN_IF_ERROR(runtime_.turns.Enter());
    absl::Cleanup end_turn = [&, held = Stopwatch()]() mutable {
      runtime_.turns.Leave(held.Lap());
    };
    if (!plan_.written_inputs.empty()) JobScope::NeverStop();
    stats.queue_seconds += stopwatch.Lap();

    Frame frame;
    GW_RETURN_IF_ERROR(Allocate(arguments, residences, frame));
    if (absl::Status status = Execute(frame, stats); !status.ok()) {
      // What was queued must be over before its memory is used again.
      runtime_.staging.Wait(stats).IgnoreError();
      return status;
    }
    stats.compute_seconds += stopwatch.Lap();
    if (frame.fault.raised != 0) {
      return IndexFaultError({frame.fault.site, frame.fault.index, frame.fault.position},
                             plan_.index_sites);
    }
    return std::move(frame.results);
  }

  int64_t footprint_bytes() const override { return footprint_bytes_; }

 private:
  // Null for addresses that have been seen only once.
  using Graphs = LruCache<std::vector<uintptr_t>, std::shared_ptr<CUgraphExec_st>>;

  absl::Status Allocate(absl::Span<const Argument> arguments,
                        absl::Span<const Residence> residences, Frame& frame) {
    const Context::Turn turn(runtime_.context);
    frame.addresses.resize(plan_.buffers.size() + Parameter::kOwnBases);
    frame.results.resize(plan_.outputs.size());
    // Those whose addresses are so far offsets in the arena, the upload and the download.
    std::vector<int> temporary;
    std::vector<int> uploaded;
    std::vector<int> downloaded;
    if (checks_indices_) {
      Append(frame.download, {reinterpret_cast<char*>(&frame.fault), sizeof frame.fault});
      downloaded.push_back(Parameter::kFault);
    }
    if (!table_.empty()) {
      frame.table.resize(table_.size());
      frame.At(Parameter::kTable) =
          Append(frame.upload, {reinterpret_cast<const char*>(frame.table.data()),
                                frame.table.size() * sizeof frame.table[0]});
      uploaded.push_back(Parameter::kTable);
    }
    for (int i = 0; i < Count(plan_.buffers); ++i) {
      const auto& [kind, dtype, size_bytes, index, arena_offset] = plan_.buffers[i];
      if (kind == PlanBuffer::Kind::kTemporary) {
        frame.At(i) = arena_offset;
        temporary.push_back(i);
      } else if (kind == PlanBuffer::Kind::kLiteral) {
        frame.At(i) = literals_[index]->address();
      } else if (kind == PlanBuffer::Kind::kOutput && residences[index] == Residence::kDevice) {
        GW_ASSIGN_OR_RETURN(BufferRef buffer, runtime_.pool.Allocate(size_bytes));
        frame.At(i) = buffer->address();
        frame.results[index] = std::move(buffer);
      } else if (kind == PlanBuffer::Kind::kOutput) {
        std::string& bytes = frame.results[index].emplace<std::string>(size_bytes, '\0');
        if (size_bytes > 0) frame.At(i) = Append(frame.download, absl::MakeSpan(bytes));
        downloaded.push_back(i);
      } else if (const auto* buffer = std::get_if<BufferRef>(&arguments[index])) {
        frame.At(i) = (*buffer)->address();
      } else {
        frame.At(i) = Append(frame.upload,
                             absl::MakeConstSpan(std::get<absl::string_view>(arguments[index])));
        uploaded.push_back(i);
      }
    }

    const int64_t upload_offset = plan_.arena_bytes + scratch_bytes_;
    const int64_t download_offset =
        upload_offset + RoundUp(frame.upload.size_bytes, kBufferAlignment);
    GW_ASSIGN_OR_RETURN(frame.workspace,
                        runtime_.pool.Allocate(download_offset + frame.download.size_bytes));
    const uintptr_t start = frame.workspace->address();
    frame.At(Parameter::kScratch) = start + plan_.arena_bytes;
    frame.upload.address = start + upload_offset;
    frame.download.address = start + download_offset;
    for (const int i : temporary) frame.At(i) += start;
    for (const int i : uploaded) frame.At(i) += frame.upload.address;
    for (const int i : downloaded) frame.At(i) += frame.download.address;
    for (int i = 0; i < Count(table_); ++i) frame.table[i] = frame.ValueOf(table_[i]);
    return absl::OkStatus();
  }

  absl::Status Execute(Frame& frame, CallStats& stats) {
    Context& context = runtime_.context;
    GW_RETURN_IF_ERROR(runtime_.staging.Upload({&frame.upload, 1}, stats));
    if (checks_indices_) {
      GW_RETURN_IF_ERROR(
          context.Check(context.api().cuMemsetD8Async(frame.At(Parameter::kFault), 0,
                                                      sizeof frame.fault, context.stream()),
                        "clearing memory"));
    }
    GW_RETURN_IF_ERROR(EnqueueOrReplay(frame));
    stats.launches += Count(calls_);
    stats.moved_bytes += plan_.moved_bytes;
    return runtime_.staging.Download({&frame.download, 1}, stats);
  }

  // A graph freezes addresses, so one is made for each set of them that comes up a second time.
  // Scalars that change between calls are inputs, and so are not frozen. Nor is a batch's table.
  absl::Status EnqueueOrReplay(Frame& frame) {
    if (calls_.empty()) return absl::OkStatus();
    const Context::Turn turn(runtime_.context);
    std::vector<uintptr_t> frozen;
    frozen.reserve(frozen_bases_.size());
    for (const int base : frozen_bases_) frozen.push_back(frame.At(base));
    std::optional<std::shared_ptr<CUgraphExec_st>> graph = graphs_.Find(frozen);
    if (!graph) {
      graphs_.Insert(frozen, nullptr, 1);
      return Enqueue(frame);
    }
    if (*graph == nullptr) {
      GW_ASSIGN_OR_RETURN(*graph, Capture(frame));
      graphs_.Insert(frozen, *graph, 1);
    }
    const Context& context = runtime_.context;
    return context.Check(context.api().cuGraphLaunch(graph->get(), context.stream()),
                         "replaying a graph");
  }

  absl::StatusOr<std::shared_ptr<CUgraphExec_st>> Capture(Frame& frame) {
    constexpr absl::string_view kAction = "capturing a graph";
    const Context& context = runtime_.context;
    const Driver& api = context.api();
    GW_RETURN_IF_ERROR(context.Check(
        api.cuStreamBeginCapture(context.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), kAction));
    absl::Status status = Enqueue(frame);
    // Even a capture that failed must be ended.
    CUgraph graph = nullptr;
    status.Update(context.Check(api.cuStreamEndCapture(context.stream(), &graph), kAction));
    CUgraphExec ready = nullptr;
    if (status.ok()) status = context.Check(api.cuGraphInstantiate(&ready, graph, 0), kAction);
    if (graph != nullptr) api.cuGraphDestroy(graph);
    GW_RETURN_IF_ERROR(status);
    return std::shared_ptr<CUgraphExec_st>(ready, api.cuGraphExecDestroy);
  }

  absl::Status Enqueue(Frame& frame) {
    const Context& context = runtime_.context;
    std::vector<uint64_t> values;
    std::vector<void*> pointers;
    for (const Call& call : calls_) {
      if (const auto* matmul = std::get_if<MatmulCall>(&call)) {
        GW_RETURN_IF_ERROR(runtime_.blas.Enqueue(*matmul, frame.addresses, allows_tf32_));
        continue;
      }
      const auto& [kernel, launch] = std::get<KernelCall>(call);
      values.clear();
      pointers.clear();
      for (const Parameter each : launch.parameters) values.push_back(frame.ValueOf(each));
      for (uint64_t& value : values) pointers.push_back(&value);
      GW_RETURN_IF_ERROR(
          context.Check(context.api().cuLaunchKernel(kernels_[kernel].function, launch.blocks_x,
                                                     launch.blocks_y, 1, kBlockThreads, 1, 1, 0,
                                                     context.stream(), pointers.data(), nullptr),
                        "launching a kernel"));
    }
    return absl::OkStatus();
  }

  const Runtime runtime_;
  Plan plan_;
  const std::vector<BufferRef> literals_;
  const bool allows_tf32_;
  std::vector<LoadedKernel> kernels_;
  std::vector<Call> calls_;
  std::vector<Parameter> table_;
  std::vector<int> frozen_bases_;  // Those whose addresses the calls themselves take.
  int64_t scratch_bytes_ = 0;
  int64_t footprint_bytes_ = 0;
  bool checks_indices_ = false;
  Graphs graphs_{kGraphsKept};  // Used only during a turn.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> MakeExecutable(const Runtime& runtime, Plan plan,
                                                           std::vector<BufferRef> literals,
                                                           const CodegenOptions& options,
                                                           bool allows_tf32) {
  auto executable =
      std::make_unique<CudaExecutable>(runtime, std::move(plan), std::move(literals), allows_tf32);
  GW_RETURN_IF_ERROR(executable->Generate(options));
  return std::unique_ptr<Executable>(std::move(executable));
}

}  // namespace gradwire::cuda
