#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace gradwire {

class MemoryPool;
struct Account;

// A block of a device's memory, which returns to its pool when destroyed. It has no element
// accessor: only the back end that made it knows what the address means.
class Buffer {
 public:
  Buffer(MemoryPool& pool, uintptr_t address, int64_t size_bytes,
         std::shared_ptr<Account> account = nullptr)
      : pool_(pool), address_(address), size_bytes_(size_bytes), account_(std::move(account)) {}
  // A part of `whole`, which it keeps alive. The offset is a multiple of kBufferAlignment.
  Buffer(std::shared_ptr<const Buffer> whole, int64_t offset_bytes, int64_t size_bytes)
      : pool_(whole->pool_),
        address_(size_bytes > 0 ? whole->address_ + offset_bytes : 0),
        size_bytes_(size_bytes),
        whole_(std::move(whole)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  uintptr_t address() const { return address_; }  // 0 for an empty buffer.
  int64_t size_bytes() const { return size_bytes_; }

 private:
  MemoryPool& pool_;
  uintptr_t address_;
  int64_t size_bytes_;
  std::shared_ptr<Account> account_;  // That it counts against, if any.
  std::shared_ptr<const Buffer> whole_;
};

struct MemoryUsage {
  int64_t used_bytes = 0;      // In live buffers.
  int64_t reserved_bytes = 0;  // Those, and what the pool keeps for reuse.
  int64_t limit_bytes = 0;
  int64_t system_allocations = 0;  // Since the start. A warm call adds none.
  int64_t buffers_made = 0;        // Since the start.
};

// Where a pool gets its blocks. Thread-safe.
class Allocator {
 public:
  virtual ~Allocator() = default;
  // Aligned to kBufferAlignment. RESOURCE_EXHAUSTED when there is no room.
  virtual absl::StatusOr<uintptr_t> Allocate(int64_t size_bytes) = 0;
  virtual void Free(uintptr_t address, int64_t size_bytes) = 0;
};

// Keeps freed blocks for reuse, by size class. The lowest free address is always taken first, so a
// loop of calls soon repeats its addresses, which lets CUDA graphs be replayed. Thread-safe.
class MemoryPool {
 public:
  MemoryPool(std::unique_ptr<Allocator> allocator, int64_t limit_bytes);
  ~MemoryPool();

  // The contents are undefined. RESOURCE_EXHAUSTED, naming the sizes, past the limit or that of
  // the account of the thread's job.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t size_bytes);
  MemoryUsage usage() const;
  // Gives back all that it keeps for reuse.
  void Trim();

 private:
  friend class Buffer;

  absl::StatusOr<uintptr_t> Reserve(int64_t block_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FreeIdleBlocks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Return(uintptr_t address, int64_t size_bytes);

  const std::unique_ptr<Allocator> allocator_;
  mutable absl::Mutex mutex_;
  // By size, a heap of addresses with the lowest on top.
  absl::flat_hash_map<int64_t, std::vector<uintptr_t>> idle_ ABSL_GUARDED_BY(mutex_);
  MemoryUsage usage_ ABSL_GUARDED_BY(mutex_);
  int64_t peak_used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gradwire
