#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/cuda/context.h"

namespace gradwire::cuda {

// A range of device memory, and the tensors in it. It moves as one transfer, gaps and all.
template <typename Byte>
struct Region {
  struct Piece {
    int64_t offset;
    absl::Span<Byte> bytes;
  };

  uintptr_t address = 0;
  int64_t size_bytes = 0;
  std::vector<Piece> pieces;  // By ascending offset.
};

// Two pinned chunks that a stream's transfers pass through: the host copies one while the other
// moves. It has one user at a time, who must wait for the stream before giving it up.
class Staging {
 public:
  static absl::StatusOr<std::unique_ptr<Staging>> Open(Context& context, CUstream stream,
                                                       int64_t chunk_bytes);
  ~Staging();

  // Returns with the last chunk queued. Waits only between chunks.
  absl::Status Upload(absl::Span<const Region<const char>> regions, CallStats& stats);
  // Waits once for each chunk, and once if there are none, so all earlier work is done on return.
  absl::Status Download(absl::Span<const Region<char>> regions, CallStats& stats);
  // Until all that is queued on the stream has run.
  absl::Status Wait(CallStats& stats) const;

 private:
  Staging(Context& context, CUstream stream, char* memory, int64_t chunk_bytes)
      : context_(context), stream_(stream), memory_(memory), chunk_bytes_(chunk_bytes) {}
  char* ChunkMemory(int number) const { return memory_ + number % 2 * chunk_bytes_; }

  Context& context_;
  CUstream stream_;
  char* memory_;
  int64_t chunk_bytes_;
};

}  // namespace gradwire::cuda
