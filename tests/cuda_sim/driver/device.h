// The state of the simulated GPU and its primary context, and the rules that all calls share.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/driver/handles.h"
#include "tests/cuda_sim/memory/address_space.h"
#include "tests/cuda_sim/ptx/module.h"

namespace gradwire::cuda_sim {

// Runs on the device, and throws a Fault for a bug.
using Work = std::function<void()>;

// Called at the moment when the work joins a queue, which in a graph is at each launch.
using Command = std::function<Work()>;

using Graph = std::vector<Command>;

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  Graph graph;
  bool is_invalidated = false;
};

struct Stream {
  std::vector<Work> queue;
  std::optional<Capture> capture;
  // Work that waits for other processes, after the queue. Each says whether it could finish.
  std::deque<std::function<bool()>> collectives;
};

struct KernelReference {
  CUmodule module;
  size_t index;
};

struct PinnedBuffer {
  std::shared_ptr<std::byte> bytes;
  size_t size_bytes;
  int64_t download_count = 0;
};

// What a call needs before it may start. Each includes those before it.
enum class Needs : uint8_t {
  kNothing,
  kDriver,   // cuInit has been called.
  kContext,  // The context is current. The call runs after a sticky error, and then reports it.
  kHealthyContext,
};

class Device final : public Control {
 public:
  // Never destroyed, since the product's own statics may call the driver as the process exits.
  static Device& Get();

  // Runs the body of the API function `name` under the simulator's one lock, and turns a Fault
  // into its status. Everything below but the Control is for use inside such a body.
  static CUresult Call(const char* name, Needs needs, const std::function<void(Device&)>& body);

  Counters counters() override;
  std::string last_fault() override;
  void FailAllocation(int64_t nth) override;
  void LoseDevice() override;
  void LoseDeviceAtLaunch(int64_t nth) override;
  void DuringNextWait(std::function<void()> meanwhile) override;
  void Reset() override;
  // Outside Call.
  void BeginWait();

  void Initialize() { is_initialized_ = true; }
  CUcontext RetainContext();
  void ReleaseContext();
  void SetCurrentContext(CUcontext context);

  // Queues work, or adds it to the graph that the stream is capturing.
  void Submit(CUstream stream, const Command& command);
  void SubmitWork(CUstream stream, const Work& work);

  // Runs a stream's queue. A Fault there becomes the sticky error.
  void Drain(Stream& stream);
  void DrainAll();

  // For calls that allocate, free or wait: fails, and spoils each capture that forbids them here.
  void RequireNoCapture();

  // To be called by work as it starts a kernel or a library call.
  void CountLaunch();

  // Counts towards FailAllocation.
  CUdeviceptr Allocate(size_t size_bytes);
  void Free(CUdeviceptr address);
  size_t capacity_bytes() const { return capacity_bytes_; }

  Counters tally;
  AddressSpace memory = AddressSpace::Global();
  std::map<const std::byte*, PinnedBuffer, std::greater<>> pinned_buffers;
  Handles<CUstream, Stream> streams{"stream"};
  Handles<CUmodule, Module> modules{"module"};
  Handles<CUfunction, KernelReference> functions{"function"};
  Handles<CUgraph, Graph> graphs{"graph"};
  Handles<CUgraphExec, Graph> executable_graphs{"executable graph"};

 private:
  Device();

  void Check(Needs needs) const;
  void Report(const std::string& message);
  void Poison(const Fault& fault);
  void PublishCounters();

  std::mutex mutex_;
  bool is_initialized_ = false;
  int context_references_ = 0;
  CUresult sticky_error_ = CUDA_SUCCESS;
  std::string last_fault_;
  std::function<void()> during_next_wait_;

  size_t capacity_bytes_;
  std::map<CUdeviceptr, size_t> allocation_bytes_;

  // Each counts down to its failure, and is off at 0.
  int64_t allocations_to_failure_;
  int64_t launches_to_loss_;

  std::string counters_path_;
  std::optional<Counters> published_;
};

}  // namespace gradwire::cuda_sim
