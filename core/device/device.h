// The seam between plans and the hardware that runs them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/compiler/compile.h"
#include "core/compiler/plan.h"
#include "core/device/communicator.h"
#include "core/device/memory_pool.h"

namespace gradwire {

// What a call cost. Each operation adds to it.
struct CallStats {
  int64_t launches = 0;     // Kernels and library calls, inside replayed graphs too.
  int64_t transfers = 0;    // Copies between the host and a device with memory of its own.
  int64_t host_waits = 0;   // Times that the host waited for such a device.
  int64_t moved_bytes = 0;  // That the launches read and wrote.
  double queue_seconds = 0;
  double compile_seconds = 0;
  double compute_seconds = 0;
};

// A buffer never changes once it has been handed out, so holding one is holding a snapshot. Only
// its sole holder may give it to a plan that writes in place.
using BufferRef = std::shared_ptr<const Buffer>;

// An input of a plan: on the device already, or bytes on the host at any alignment.
using Argument = std::variant<BufferRef, absl::string_view>;
// An output of a plan: left on the device, or fetched.
using Result = std::variant<BufferRef, std::string>;

enum class Residence : uint8_t { kDevice, kHost };

// A plan made ready for one device, which must outlive it. Thread-safe.
class Executable {
 public:
  virtual ~Executable() = default;

  // Takes an argument of the right size for each of the plan's inputs, and a residence for each
  // output. Returns once the device has finished. It writes only to new buffers and to the plan's
  // `written_inputs`, which must be on the device and which nothing else may be using. All memory
  // is taken before any is written, so a failure (an index out of range, RESOURCE_EXHAUSTED for
  // memory) leaves everything as it was, unless the device itself is lost. So does the failure of
  // JobScope::CheckWanted, which ends a run that waits, and on the CPU one that computes.
  virtual absl::StatusOr<std::vector<Result>> Run(absl::Span<const Argument> arguments,
                                                  absl::Span<const Residence> residences,
                                                  CallStats& stats) = 0;

  // Roughly the memory that this holds between runs, for the plan cache's budget.
  virtual int64_t footprint_bytes() const = 0;
};

struct LoadOptions {
  // Whether scatter-add must give the same bits on every run, even where that is slower.
  bool deterministic = false;
  // Whether a float32 matmul may round its factors to 11 bits, where that is faster.
  bool allows_tf32 = false;
};

// Part of a buffer, from `offset` on, and its bytes on the host. It must lie within the buffer.
struct WrittenPiece {
  Buffer* buffer;
  int64_t offset;
  absl::string_view bytes;
};
struct ReadPiece {
  const Buffer* buffer;
  int64_t offset;
  absl::Span<char> bytes;
};

// Thread-safe. Must outlive its buffers and executables.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;         // "cpu" or "cuda:0"
  virtual std::string description() const = 0;  // The hardware, for people.
  virtual MemoryUsage memory_usage() const = 0;
  // Gives back the memory that it keeps for reuse.
  virtual void TrimMemory() = 0;
  virtual CompileOptions compile_options() const = 0;
  // The share of the last second or so in which it was busy, where the hardware says.
  virtual std::optional<double> utilization() const { return std::nullopt; }
  // True after a fault from which only a new process recovers.
  virtual bool is_lost() const { return false; }

  // Adds its time to stats.compile_seconds.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Load(Plan plan, const LoadOptions& options,
                                                           CallStats& stats) = 0;

  virtual absl::StatusOr<std::vector<BufferRef>> Upload(absl::Span<const absl::string_view> tensors,
                                                        CallStats& stats) = 0;
  virtual absl::StatusOr<std::vector<std::string>> Download(absl::Span<const BufferRef> buffers,
                                                            CallStats& stats) = 0;

  // For tensors that the host never holds whole. A new buffer's contents are undefined, so write
  // all of it before handing it out as a BufferRef. Write and Read wait for the bytes to move.
  virtual absl::StatusOr<std::vector<std::shared_ptr<Buffer>>> Allocate(
      absl::Span<const int64_t> sizes_bytes, CallStats& stats) = 0;
  virtual absl::Status Write(absl::Span<const WrittenPiece> pieces, CallStats& stats) = 0;
  virtual absl::Status Read(absl::Span<const ReadPiece> pieces, CallStats& stats) = 0;

  // Connects to the devices of the other ranks, which do the same meanwhile.
  virtual absl::StatusOr<std::unique_ptr<Communicator>> Join(const Membership& membership) = 0;
};

// Checks a run's arguments against its plan. A mismatch is the caller's bug, and INTERNAL.
absl::Status CheckArguments(const Plan& plan, absl::Span<const Argument> arguments,
                            absl::Span<const Residence> residences);

}  // namespace gradwire
