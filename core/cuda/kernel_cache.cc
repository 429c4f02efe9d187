#include "core/cuda/kernel_cache.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/cuda/nvrtc.h"

namespace gradwire::cuda {

KernelCache::KernelCache(Context& context, int64_t budget_bytes, const std::string& folder,
                         int64_t folder_bytes)
    : context_(context),
      store_(folder,
             absl::StrCat(context.card().name, " ",
                          DescribeToolchain({.architecture = context.card().architecture})),
             folder_bytes),
      loaded_(budget_bytes) {}

absl::StatusOr<std::vector<LoadedKernel>> KernelCache::Get(absl::Span<const std::string> sources) {
  std::vector<LoadedKernel> kernels(sources.size());
  std::vector<std::shared_future<Outcome>> awaited(sources.size());
  std::vector<std::string> missing;
  std::vector<std::promise<Outcome>> promises;
  {
    const absl::MutexLock lock(&mutex_);
    for (size_t i = 0; i < sources.size(); ++i) {
      if (std::optional<LoadedKernel> found = loaded_.Find(sources[i])) {
        kernels[i] = *std::move(found);
        continue;
      }
      const auto [entry, is_new] = building_.try_emplace(sources[i]);
      if (is_new) {
        entry->second = promises.emplace_back().get_future().share();
        missing.push_back(sources[i]);
      }
      awaited[i] = entry->second;
    }
  }

  // Each program has a fixed cost, so there are no more of them than cores.
  const int64_t cores = std::max(1U, std::thread::hardware_concurrency());
  const int64_t batch = CeilDiv(Count(missing), cores);
  std::vector<std::future<void>> workers;
  for (int64_t first = 0; first < Count(missing); first += batch) {
    workers.push_back(std::async(std::launch::async | std::launch::deferred, [&, first] {
      Fulfil(absl::MakeConstSpan(missing).subspan(first, batch),
             absl::MakeSpan(promises).subspan(first, batch));
    }));
  }
  for (std::future<void>& worker : workers) worker.get();

  for (size_t i = 0; i < sources.size(); ++i) {
    if (!awaited[i].valid()) continue;
    GW_ASSIGN_OR_RETURN(kernels[i], awaited[i].get());
  }
  return kernels;
}

void KernelCache::Fulfil(absl::Span<const std::string> sources,
                         absl::Span<std::promise<Outcome>> promises) {
  const absl::StatusOr<std::vector<LoadedKernel>> built = Build(sources);
  const absl::MutexLock lock(&mutex_);
  for (size_t i = 0; i < sources.size(); ++i) {
    building_.erase(sources[i]);
    if (built.ok()) {
      // The cache holds the source twice.
      loaded_.Insert(sources[i], (*built)[i], (*built)[i].size_bytes + 2 * std::ssize(sources[i]));
    }
    promises[i].set_value(built.ok() ? Outcome((*built)[i]) : Outcome(built.status()));
  }
}

absl::StatusOr<std::vector<LoadedKernel>> KernelCache::Build(
    absl::Span<const std::string> sources) {
  absl::flat_hash_map<std::string, LoadedKernel> ready;
  StoredModule fresh;
  for (const std::string& source : sources) {
    if (ready.contains(source)) continue;
    const std::optional<StoredModule> stored = store_.Find(source);
    if (!stored || !Load(*stored, ready).ok()) fresh.sources.push_back(source);
  }
  if (!fresh.sources.empty()) {
    GW_ASSIGN_OR_RETURN(
        CompiledKernels compiled,
        CompileKernels(fresh.sources, {.architecture = context_.card().architecture}));
    fresh.cubin = std::move(compiled.cubin);
    GW_RETURN_IF_ERROR(Load(fresh, ready));
    store_.Add(fresh);
  }
  std::vector<LoadedKernel> kernels;
  kernels.reserve(sources.size());
  for (const std::string& source : sources) kernels.push_back(ready.at(source));
  return kernels;
}

absl::Status KernelCache::Load(const StoredModule& stored,
                               absl::flat_hash_map<std::string, LoadedKernel>& kernels) {
  const auto& [sources, cubin, digest] = stored;
  // Before the turn, so that a failure ends the turn first.
  std::shared_ptr<CUmod_st> module;

  const Context::Turn turn(context_);
  if (const auto found = from_disk_.find(digest); found != from_disk_.end())
    module = found->second.lock();
  if (module == nullptr) {
    CUmodule handle = nullptr;
    GW_RETURN_IF_ERROR(
        context_.Check(context_.api().cuModuleLoadData(&handle, cubin.data()), "loading kernels"));
    module.reset(handle, [&context = context_](CUmodule unused) {
      const Context::Turn last_turn(context);
      context.api().cuModuleUnload(unused);
    });
    absl::erase_if(from_disk_, [](const auto& each) { return each.second.expired(); });
    if (!digest.empty()) from_disk_[digest] = module;
  }
  for (int i = 0; i < Count(sources); ++i) {
    CUfunction function = nullptr;
    GW_RETURN_IF_ERROR(context_.Check(
        context_.api().cuModuleGetFunction(&function, module.get(), KernelName(i).c_str()),
        "loading kernels"));
    kernels.try_emplace(sources[i],
                        LoadedKernel{module, function, std::ssize(cubin) / Count(sources)});
  }
  return absl::OkStatus();
}

}  // namespace gradwire::cuda
