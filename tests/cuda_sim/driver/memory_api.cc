// Driver calls that allocate, copy and fill memory.
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "tests/cuda_sim/driver/device.h"

namespace gradwire::cuda_sim {
namespace {

// The pinned buffer under a range, or null if it is pageable.
PinnedBuffer* FindPinned(Device& device, const std::byte* host, size_t size_bytes) {
  const auto found = device.pinned_buffers.lower_bound(host);
  if (found == device.pinned_buffers.end()) return nullptr;
  const size_t offset_bytes =
      reinterpret_cast<uintptr_t>(host) - reinterpret_cast<uintptr_t>(found->first);
  PinnedBuffer& buffer = found->second;
  if (offset_bytes >= buffer.size_bytes) return nullptr;
  Require(size_bytes <= buffer.size_bytes - offset_bytes, CUDA_ERROR_INVALID_VALUE,
          "the copy overruns a pinned buffer of ", buffer.size_bytes, " bytes");
  return &buffer;
}

// The host's end of a copy, which a graph may outlive.
class HostRange {
 public:
  HostRange(Device& device, const void* host, size_t size_bytes)
      : host_(static_cast<const std::byte*>(host)), size_bytes_(size_bytes) {
    Require(host != nullptr, CUDA_ERROR_INVALID_VALUE, "the host pointer is null");
    if (const PinnedBuffer* buffer = FindPinned(device, host_, size_bytes)) pinned_ = buffer->bytes;
  }

  bool is_freed() const { return pinned_ && pinned_->expired(); }

  // Null for pageable memory.
  PinnedBuffer* Pinned(Device& device) const {
    Require(!is_freed(), CUDA_ERROR_ILLEGAL_ADDRESS, "a copy uses a pinned buffer that was freed");
    return pinned_ ? FindPinned(device, host_, size_bytes_) : nullptr;
  }

 private:
  const std::byte* host_;
  size_t size_bytes_;
  std::optional<std::weak_ptr<std::byte>> pinned_;
};

// The driver checks a range when the call is made. In a graph, it is checked again at each replay.
void CheckDeviceRange(Device& device, CUdeviceptr address, size_t size_bytes) {
  try {
    device.memory.Find(address, size_bytes);
  } catch (const Fault& fault) {
    throw Fault(CUDA_ERROR_INVALID_VALUE, fault.what());
  }
}

// Pageable memory is read as the copy is queued. Pinned memory is read as it runs, which can be at
// any moment before the host waits, so the host must leave it alone until then.
Work QueueUpload(Device& device, CUdeviceptr destination, const std::byte* source,
                 size_t size_bytes, const HostRange& range) {
  if (range.is_freed()) return [&device, range] { range.Pinned(device); };
  const PinnedBuffer* pinned = range.Pinned(device);
  return [=, &device, queued = std::vector(source, source + size_bytes),
          download_count = pinned == nullptr ? 0 : pinned->download_count] {
    const PinnedBuffer* buffer = range.Pinned(device);
    if (buffer != nullptr && buffer->download_count == download_count) {
      Require(std::memcmp(source, queued.data(), size_bytes) == 0, CUDA_ERROR_LAUNCH_FAILED,
              "the host changed a pinned buffer while a copy from it was queued");
    }
    Region& region = device.memory.Find(destination, size_bytes);
    std::memcpy(region.At(destination), buffer == nullptr ? queued.data() : source, size_bytes);
    region.SetWritten(destination, size_bytes);
    ++device.tally.transfers;
  };
}

// Padding between the parts of one download is fair, so unwritten bytes arrive as poison.
void Download(Device& device, std::byte* destination, CUdeviceptr source, size_t size_bytes,
              const HostRange& range) {
  if (PinnedBuffer* buffer = range.Pinned(device)) ++buffer->download_count;
  const Region& region = device.memory.Find(source, size_bytes);
  Require(region.CopyOut(source, size_bytes, destination), CUDA_ERROR_LAUNCH_FAILED,
          "a copy to the host reads only unwritten memory, at ", region.Locate(source));
  ++device.tally.transfers;
}

PinnedBuffer AllocatePinned(size_t size_bytes) {
  constexpr size_t kPageBytes = 4096;
  void* bytes = nullptr;
  Require(posix_memalign(&bytes, kPageBytes, size_bytes) == 0, CUDA_ERROR_OUT_OF_MEMORY,
          "the host cannot pin ", size_bytes, " bytes");
  return {{static_cast<std::byte*>(bytes), std::free}, size_bytes};
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t size_bytes) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    device.RequireNoCapture();
    Require(size_bytes > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
    *address = device.Allocate(size_bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Device::Call(__func__, Needs::kContext, [&](Device& device) {
    device.RequireNoCapture();
    device.DrainAll();
    if (address != 0) device.Free(address);
  });
}

CUresult cuMemHostAlloc(void** host, size_t size_bytes, unsigned flags) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    device.RequireNoCapture();
    Require(size_bytes > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
    Require((flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_WRITECOMBINED)) == 0,
            CUDA_ERROR_NOT_SUPPORTED, "unknown flags ", flags);
    const PinnedBuffer buffer = AllocatePinned(size_bytes);
    device.pinned_buffers.emplace(buffer.bytes.get(), buffer);
    *host = buffer.bytes.get();
  });
}

CUresult cuMemFreeHost(void* host) {
  return Device::Call(__func__, Needs::kContext, [&](Device& device) {
    device.RequireNoCapture();
    device.DrainAll();
    Require(host == nullptr || device.pinned_buffers.erase(static_cast<std::byte*>(host)) == 1,
            CUDA_ERROR_INVALID_VALUE, "this is not the start of a live pinned buffer");
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr destination, const void* source, size_t size_bytes,
                           CUstream stream) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    if (size_bytes == 0) return;
    CheckDeviceRange(device, destination, size_bytes);
    device.Submit(stream, [=, &device, range = HostRange(device, source, size_bytes)] {
      return QueueUpload(device, destination, static_cast<const std::byte*>(source), size_bytes,
                         range);
    });
  });
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr source, size_t size_bytes,
                           CUstream stream) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    if (size_bytes == 0) return;
    CheckDeviceRange(device, source, size_bytes);
    device.SubmitWork(stream, [=, &device, range = HostRange(device, destination, size_bytes)] {
      Download(device, static_cast<std::byte*>(destination), source, size_bytes, range);
    });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, size_t size_bytes,
                         CUstream stream) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    if (size_bytes == 0) return;
    CheckDeviceRange(device, destination, size_bytes);
    device.SubmitWork(stream, [=, &device] {
      Region& region = device.memory.Find(destination, size_bytes);
      std::memset(region.At(destination), value, size_bytes);
      region.SetWritten(destination, size_bytes);
      ++device.tally.memsets;
    });
  });
}

}  // extern "C"
}  // namespace gradwire::cuda_sim
