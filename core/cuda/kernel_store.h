#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"

namespace gradwire::cuda {

// Kernels that were compiled together.
struct StoredModule {
  std::vector<std::string> sources;
  std::string cubin;
  std::string digest;  // Of its file, once it has been found.
};

// Modules in a folder, which several processes may share. Each is one file, with a name for each of
// its kernels. It is only a cache, so a file that can't be written or trusted counts as missing.
// Thread-safe.
class KernelStore {
 public:
  // `toolchain` is everything but a kernel's source that its code depends on. Past the budget, the
  // least recently used files go. An empty path stores nothing.
  KernelStore(std::filesystem::path folder, const std::string& toolchain, int64_t budget_bytes);

  bool has_folder() const { return !folder_.empty(); }

  // One that has `source` among its own.
  std::optional<StoredModule> Find(const std::string& source) const;
  void Add(const StoredModule& module);

 private:
  std::filesystem::path PathOf(const std::string& source) const;
  void Shrink() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const std::string toolchain_digest_;
  const int64_t budget_bytes_;
  absl::Mutex mutex_;
  // What may be added before the folder is measured again.
  int64_t room_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gradwire::cuda
