#include "core/cpu/host.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "core/base/math.h"
#include "core/compiler/plan.h"
#include "core/cpu/simd/routines.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;
constexpr const char* kControlGroupRoot = "/sys/fs/cgroup";

// The folders of this process's version 2 control group and of all those above it.
std::vector<std::string> ControlGroups() {
  std::vector<std::string> folders = {kControlGroupRoot};
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (!absl::StartsWith(line, "0::/")) continue;
    for (std::string path = line.substr(3); !path.empty(); path.resize(path.rfind('/'))) {
      folders.push_back(kControlGroupRoot + path);
    }
  }
  return folders;
}

// Nothing where the file is missing, or says that there is no limit.
std::optional<int64_t> ReadLimit(const std::string& path, int skipped_numbers = 0) {
  std::ifstream file(path);
  int64_t limit = 0;
  for (int i = 0; i <= skipped_numbers; ++i) file >> limit;
  return file && limit > 0 ? std::optional(limit) : std::nullopt;
}

class HostAllocator final : public Allocator {
 public:
  absl::StatusOr<uintptr_t> Allocate(int64_t size_bytes) override {
    void* block =
        size_bytes < kHugePageBytes
            ? std::aligned_alloc(kBufferAlignment, PaddedBytes(size_bytes, kBufferAlignment))
            : MapHugePages(MappedBytes(size_bytes));
    if (block == nullptr) return absl::ResourceExhaustedError("the system has no more memory");
    return reinterpret_cast<uintptr_t>(block);
  }

  void Free(uintptr_t address, int64_t size_bytes) override {
    if (size_bytes < kHugePageBytes) {
      std::free(reinterpret_cast<void*>(address));
    } else {
      munmap(reinterpret_cast<void*>(address), MappedBytes(size_bytes));
    }
  }

 private:
  static int64_t PaddedBytes(int64_t size_bytes, int64_t unit_bytes) {
    return RoundUp(size_bytes + kOverreadBytes, unit_bytes);
  }
  static int64_t MappedBytes(int64_t size_bytes) { return PaddedBytes(size_bytes, getpagesize()); }

  // Only an aligned range gets huge pages, so this maps more and trims both ends.
  static void* MapHugePages(int64_t size_bytes) {
    void* mapping = mmap(nullptr, size_bytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    const auto address = reinterpret_cast<int64_t>(mapping);
    const int64_t head_bytes = RoundUp(address, kHugePageBytes) - address;
    std::byte* block = static_cast<std::byte*>(mapping) + head_bytes;
    if (head_bytes > 0) munmap(mapping, head_bytes);
    munmap(block + size_bytes, kHugePageBytes - head_bytes);
    madvise(block, size_bytes, MADV_HUGEPAGE);  // Where it fails, small pages serve.
    return block;
  }
};

}  // namespace

int UsableCores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : std::max<int64_t>(1, std::thread::hardware_concurrency());
  const auto apply_quota = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) cores = std::min(cores, CeilDiv(*quota, *period));
  };
  for (const std::string& group : ControlGroups()) {
    apply_quota(ReadLimit(group + "/cpu.max"), ReadLimit(group + "/cpu.max", 1));
    apply_quota(ReadLimit(group + "/cpu/cpu.cfs_quota_us"),
                ReadLimit(group + "/cpu/cpu.cfs_period_us"));
  }
  return static_cast<int>(cores);
}

int64_t UsableMemoryBytes() {
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * getpagesize();
  for (const std::string& group : ControlGroups()) {
    for (const char* file : {"/memory.max", "/memory/memory.limit_in_bytes"}) {
      bytes = std::min(bytes, ReadLimit(group + file).value_or(bytes));
    }
  }
  return bytes;
}

std::unique_ptr<Allocator> NewHostAllocator() { return std::make_unique<HostAllocator>(); }

}  // namespace gradwire::cpu
