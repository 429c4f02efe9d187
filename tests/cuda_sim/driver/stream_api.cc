// Driver calls about streams, and the graphs that are captured from them.
#include <cuda.h>

#include <thread>
#include <utility>
#include <vector>

#include "tests/cuda_sim/driver/device.h"

namespace gradwire::cuda_sim {
namespace {

void RequireNotCapturing(Stream& stream) {
  if (!stream.capture) return;
  stream.capture->is_invalidated = true;
  throw Fault(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
}

}  // namespace

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    Require(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_NOT_SUPPORTED,
            "only non-blocking streams are simulated");
    *stream = device.streams.Add({});
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return Device::Call(__func__, Needs::kContext, [&](Device& device) {
    device.Drain(device.streams.Get(stream));
    device.streams.Remove(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  Device::Get().BeginWait();
  return Device::Call(__func__, Needs::kContext, [&](Device& device) {
    RequireNotCapturing(device.streams.Get(stream));
    device.RequireNoCapture();
    Require(device.streams.Get(stream).collectives.empty(), CUDA_ERROR_ILLEGAL_STATE,
            "a wait behind a collective would last for ever if a peer died");
    ++device.tally.host_waits;
    device.Drain(device.streams.Get(stream));
  });
}

CUresult cuStreamQuery(CUstream stream) {
  bool is_idle = true;
  const CUresult result = Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    Stream& target = device.streams.Get(stream);
    RequireNotCapturing(target);
    device.Drain(target);
    while (!target.collectives.empty() && target.collectives.front()())
      target.collectives.pop_front();
    is_idle = target.collectives.empty();
  });
  return result == CUDA_SUCCESS && !is_idle ? CUDA_ERROR_NOT_READY : result;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    std::optional<Capture>& capture = device.streams.Get(stream).capture;
    Require(!capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    capture = Capture{.mode = mode, .thread = std::this_thread::get_id()};
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Device::Call(__func__, Needs::kContext, [&](Device& device) {
    *graph = nullptr;
    std::optional<Capture>& capture = device.streams.Get(stream).capture;
    Require(capture.has_value(), CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    Require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture->thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    Capture ended = *std::exchange(capture, std::nullopt);
    Require(!ended.is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error has spoiled the capture");
    *graph = device.graphs.Add(std::move(ended.graph));
  });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    Require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "unknown flags ", flags);
    *executable = device.executable_graphs.Add(device.graphs.Get(graph));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    const Graph& graph = device.executable_graphs.Get(executable);
    RequireNotCapturing(device.streams.Get(stream));
    device.SubmitWork(stream, [&device] { ++device.tally.graph_launches; });
    for (const Command& command : graph) device.Submit(stream, command);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Device::Call(__func__, Needs::kContext,
                      [&](Device& device) { device.graphs.Remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Device::Call(__func__, Needs::kContext,
                      [&](Device& device) { device.executable_graphs.Remove(executable); });
}

}  // extern "C"
}  // namespace gradwire::cuda_sim
