#include "core/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "core/base/math.h"
#include "core/base/status.h"

namespace gradwire::cuda {
namespace {

// Part of a region, and where in a chunk it goes.
struct Copy {
  int region;
  int64_t region_offset;
  int64_t chunk_offset;
  int64_t size_bytes;
};
using Chunk = std::vector<Copy>;

template <typename Byte>
std::vector<Chunk> CutIntoChunks(absl::Span<const Region<Byte>> regions, int64_t chunk_bytes) {
  std::vector<Chunk> chunks;
  int64_t filled = chunk_bytes;
  for (int region = 0; region < Count(regions); ++region) {
    for (int64_t done = 0; done < regions[region].size_bytes;) {
      if (filled == chunk_bytes) {
        chunks.emplace_back();
        filled = 0;
      }
      const int64_t size_bytes = std::min(regions[region].size_bytes - done, chunk_bytes - filled);
      chunks.back().push_back({region, done, filled, size_bytes});
      done += size_bytes;
      filled += size_bytes;
    }
  }
  return chunks;
}

// Copies between a chunk's memory and the tensors that it covers, into whichever isn't const.
template <typename Byte>
void CopyOnHost(absl::Span<const Region<Byte>> regions, const Chunk& chunk, char* memory) {
  for (const Copy& copy : chunk) {
    for (const auto& [offset, bytes] : regions[copy.region].pieces) {
      const int64_t begin = std::max(offset, copy.region_offset);
      const int64_t end =
          std::min(offset + std::ssize(bytes), copy.region_offset + copy.size_bytes);
      if (begin >= end) continue;
      char* staged = memory + copy.chunk_offset + (begin - copy.region_offset);
      if constexpr (std::is_const_v<Byte>) {
        std::memcpy(staged, &bytes[begin - offset], end - begin);
      } else {
        std::memcpy(&bytes[begin - offset], staged, end - begin);
      }
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Staging>> Staging::Open(Context& context, CUstream stream,
                                                       int64_t chunk_bytes) {
  const Context::Turn turn(context);
  void* memory = nullptr;
  GW_RETURN_IF_ERROR(context.Check(context.api().cuMemHostAlloc(&memory, 2 * chunk_bytes, 0),
                                   "pinning host memory"));
  return std::unique_ptr<Staging>(
      new Staging(context, stream, static_cast<char*>(memory), chunk_bytes));
}

Staging::~Staging() {
  const Context::Turn turn(context_);
  context_.api().cuMemFreeHost(memory_);
}

absl::Status Staging::Upload(absl::Span<const Region<const char>> regions, CallStats& stats) {
  context_.MakeCurrent();
  const std::vector<Chunk> chunks = CutIntoChunks(regions, chunk_bytes_);
  for (int number = 0; number < Count(chunks); ++number) {
    CopyOnHost(regions, chunks[number], ChunkMemory(number));
    // The next chunk will overwrite the previous one.
    if (number > 0) GW_RETURN_IF_ERROR(Wait(stats));
    for (const Copy& copy : chunks[number]) {
      ++stats.transfers;
      GW_RETURN_IF_ERROR(context_.Check(
          context_.api().cuMemcpyHtoDAsync(regions[copy.region].address + copy.region_offset,
                                           ChunkMemory(number) + copy.chunk_offset, copy.size_bytes,
                                           stream_),
          "uploading"));
    }
  }
  return absl::OkStatus();
}

absl::Status Staging::Download(absl::Span<const Region<char>> regions, CallStats& stats) {
  context_.MakeCurrent();
  const std::vector<Chunk> chunks = CutIntoChunks(regions, chunk_bytes_);
  if (chunks.empty()) return Wait(stats);
  for (int number = 0; number < Count(chunks); ++number) {
    for (const Copy& copy : chunks[number]) {
      ++stats.transfers;
      absl::Status status = context_.Check(
          context_.api().cuMemcpyDtoHAsync(ChunkMemory(number) + copy.chunk_offset,
                                           regions[copy.region].address + copy.region_offset,
                                           copy.size_bytes, stream_),
          "downloading");
      if (status.ok()) continue;
      status.Update(Wait(stats));  // The earlier copies must not land in the next user's bytes.
      return status;
    }
    if (number > 0) CopyOnHost(regions, chunks[number - 1], ChunkMemory(number - 1));
    GW_RETURN_IF_ERROR(Wait(stats));
  }
  CopyOnHost(regions, chunks.back(), ChunkMemory(Count(chunks) - 1));
  return absl::OkStatus();
}

absl::Status Staging::Wait(CallStats& stats) const {
  ++stats.host_waits;
  context_.MakeCurrent();
  return context_.Check(context_.api().cuStreamSynchronize(stream_), "running queued work");
}

}  // namespace gradwire::cuda
