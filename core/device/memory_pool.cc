#include "core/device/memory_pool.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "absl/strings/str_cat.h"
#include "core/base/job.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/compiler/plan.h"

namespace gradwire {
namespace {

// Idle blocks may always add up to this, however little is in use.
constexpr int64_t kIdleAllowanceBytes = int64_t{256} << 20;

// Eight classes for each power of two, so at most an eighth of a block is wasted.
int64_t BlockBytes(int64_t size_bytes) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size_bytes)));
  return RoundUp(size_bytes, std::max(power / 8, kBufferAlignment));
}

}  // namespace

Buffer::~Buffer() {
  if (size_bytes_ > 0 && whole_ == nullptr) pool_.Return(address_, size_bytes_);
  if (account_ != nullptr) account_->used_bytes -= BlockBytes(size_bytes_);
}

MemoryPool::MemoryPool(std::unique_ptr<Allocator> allocator, int64_t limit_bytes)
    : allocator_(std::move(allocator)), usage_{.limit_bytes = limit_bytes} {}

MemoryPool::~MemoryPool() { Trim(); }

void MemoryPool::Trim() {
  const absl::MutexLock lock(&mutex_);
  FreeIdleBlocks();
  peak_used_bytes_ = usage_.used_bytes;
}

absl::StatusOr<std::shared_ptr<Buffer>> MemoryPool::Allocate(int64_t size_bytes) {
  if (size_bytes == 0) return std::make_shared<Buffer>(*this, 0, 0);
  const int64_t block_bytes = BlockBytes(size_bytes);
  std::shared_ptr<Account> account = JobScope::account();
  const absl::MutexLock lock(&mutex_);
  if (account != nullptr && account->limit_bytes > 0 &&
      block_bytes > account->limit_bytes - account->used_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "over the tenant's memory limit of ", account->limit_bytes, " bytes: ", block_bytes,
        " more are needed, with ", account->used_bytes.load(), " in use"));
  }
  uintptr_t address = 0;
  if (std::vector<uintptr_t>& idle = idle_[block_bytes]; !idle.empty()) {
    std::pop_heap(idle.begin(), idle.end(), std::greater());
    address = idle.back();
    idle.pop_back();
  } else {
    GW_ASSIGN_OR_RETURN(address, Reserve(block_bytes));
  }
  usage_.used_bytes += block_bytes;
  ++usage_.buffers_made;
  peak_used_bytes_ = std::max(peak_used_bytes_, usage_.used_bytes);
  if (account != nullptr) account->used_bytes += block_bytes;
  return std::make_shared<Buffer>(*this, address, size_bytes, std::move(account));
}

MemoryUsage MemoryPool::usage() const {
  const absl::MutexLock lock(&mutex_);
  return usage_;
}

absl::StatusOr<uintptr_t> MemoryPool::Reserve(int64_t block_bytes) {
  const auto out_of_memory = [&, usage = usage_] {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of device memory: ", block_bytes, " more bytes are needed, with ",
                     usage.used_bytes, " in use and a limit of ", usage.limit_bytes));
  };
  if (block_bytes > usage_.limit_bytes - usage_.used_bytes) return out_of_memory();
  // Blocks of sizes that nobody asks for any more must not pile up.
  const int64_t idle_bytes = usage_.reserved_bytes - usage_.used_bytes;
  if (block_bytes > usage_.limit_bytes - usage_.reserved_bytes ||
      idle_bytes > peak_used_bytes_ + kIdleAllowanceBytes) {
    FreeIdleBlocks();
  }
  absl::StatusOr<uintptr_t> address = allocator_->Allocate(block_bytes);
  if (absl::IsResourceExhausted(address.status()) && usage_.reserved_bytes > usage_.used_bytes) {
    FreeIdleBlocks();
    address = allocator_->Allocate(block_bytes);
  }
  if (absl::IsResourceExhausted(address.status())) return out_of_memory();
  if (address.ok()) {
    usage_.reserved_bytes += block_bytes;
    ++usage_.system_allocations;
  }
  return address;
}

void MemoryPool::FreeIdleBlocks() {
  for (const auto& [block_bytes, addresses] : idle_) {
    for (const uintptr_t address : addresses) allocator_->Free(address, block_bytes);
  }
  idle_.clear();
  usage_.reserved_bytes = usage_.used_bytes;
}

void MemoryPool::Return(uintptr_t address, int64_t size_bytes) {
  const int64_t block_bytes = BlockBytes(size_bytes);
  const absl::MutexLock lock(&mutex_);
  std::vector<uintptr_t>& idle = idle_[block_bytes];
  idle.push_back(address);
  std::push_heap(idle.begin(), idle.end(), std::greater());
  usage_.used_bytes -= block_bytes;
}

}  // namespace gradwire
