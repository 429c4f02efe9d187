#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "core/base/lru_cache.h"
#include "core/cuda/context.h"
#include "core/cuda/kernel_store.h"

namespace gradwire::cuda {

struct LoadedKernel {
  std::shared_ptr<CUmod_st> module;  // Unloaded with its last kernel, which takes a turn.
  CUfunction function = nullptr;
  int64_t size_bytes = 0;  // Its share of the module.
};

// Compiled kernels, shared by all plans. Thread-safe; never to be called during a turn.
class KernelCache {
 public:
  // The last two are for a KernelStore.
  KernelCache(Context& context, int64_t budget_bytes, const std::string& folder,
              int64_t folder_bytes);

  // One kernel for each source. Those missing are read from disk or compiled together, on several
  // cores. Callers that want the same source share one compilation, and others don't wait for it. A
  // kernel stays usable after eviction.
  absl::StatusOr<std::vector<LoadedKernel>> Get(absl::Span<const std::string> sources);

  bool has_folder() const { return store_.has_folder(); }

 private:
  using Outcome = absl::StatusOr<LoadedKernel>;

  void Fulfil(absl::Span<const std::string> sources, absl::Span<std::promise<Outcome>> promises);
  absl::StatusOr<std::vector<LoadedKernel>> Build(absl::Span<const std::string> sources);
  // Adds all of the module's kernels to `kernels`.
  absl::Status Load(const StoredModule& stored,
                    absl::flat_hash_map<std::string, LoadedKernel>& kernels);

  Context& context_;
  KernelStore store_;
  // By digest, so that kernels of one file share one module. Only used during a turn.
  absl::flat_hash_map<std::string, std::weak_ptr<CUmod_st>> from_disk_;
  absl::Mutex mutex_;
  LruCache<std::string, LoadedKernel> loaded_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, std::shared_future<Outcome>> building_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::cuda
