// Driver calls about errors, the device and its context. cuda.h gives them their exported names.
#include <cuda.h>

#include <array>
#include <cstdio>

#include "tests/cuda_sim/driver/device.h"

namespace gradwire::cuda_sim {
namespace {

struct ErrorText {
  CUresult code;
  const char* name;
  const char* description;
};

#define GW_ERROR_TEXT(code, description) {code, #code, description}
constexpr auto kErrorTexts = std::to_array<ErrorText>({
    GW_ERROR_TEXT(CUDA_SUCCESS, "no error"),
    GW_ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    GW_ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    GW_ERROR_TEXT(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    GW_ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "no such device"),
    GW_ERROR_TEXT(CUDA_ERROR_INVALID_IMAGE, "invalid module image"),
    GW_ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    GW_ERROR_TEXT(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is for another architecture"),
    GW_ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "invalid or unknown PTX"),
    GW_ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    GW_ERROR_TEXT(CUDA_ERROR_ILLEGAL_STATE, "the call does not suit the object's state"),
    GW_ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "no such symbol"),
    GW_ERROR_TEXT(CUDA_ERROR_NOT_READY, "work is still queued"),
    GW_ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal address"),
    GW_ERROR_TEXT(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was destroyed"),
    GW_ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    GW_ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "work failed on the device"),
    GW_ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "not supported by the simulator"),
    GW_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
    GW_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    GW_ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
});
#undef GW_ERROR_TEXT

CUresult FindErrorText(CUresult code, const char* ErrorText::* field, const char** text) {
  *text = nullptr;
  for (const ErrorText& entry : kErrorTexts) {
    if (entry.code == code) *text = entry.*field;
  }
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult CallOnDevice(const char* name, int ordinal, const std::function<void(Device&)>& body) {
  return Device::Call(name, Needs::kDriver, [&](Device& device) {
    Require(ordinal == 0, CUDA_ERROR_INVALID_DEVICE, "there is no device ", ordinal);
    body(device);
  });
}

int AttributeValue(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 4;
    default:
      throw Fault(CUDA_ERROR_NOT_SUPPORTED, "unknown attribute ", static_cast<int>(attribute));
  }
}

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult code, const char** name) {
  return FindErrorText(code, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult code, const char** description) {
  return FindErrorText(code, &ErrorText::description, description);
}

CUresult cuInit(unsigned flags) {
  return Device::Call(__func__, Needs::kNothing, [&](Device& device) {
    Require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    device.Initialize();
  });
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return Device::Call(__func__, Needs::kDriver, [&](Device&) { *count = 1; });
}

CUresult cuDeviceGet(CUdevice* handle, int ordinal) {
  return CallOnDevice(__func__, ordinal, [&](Device&) { *handle = ordinal; });
}

CUresult cuDeviceGetName(char* name, int size_bytes, CUdevice handle) {
  return CallOnDevice(__func__, handle,
                      [&](Device&) { std::snprintf(name, size_bytes, "Simulated GPU"); });
}

CUresult cuDeviceGetPCIBusId(char* bus_id, int size_bytes, CUdevice handle) {
  return CallOnDevice(__func__, handle,
                      [&](Device&) { std::snprintf(bus_id, size_bytes, "0000:01:00.0"); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice handle) {
  return CallOnDevice(__func__, handle, [&](Device&) { *value = AttributeValue(attribute); });
}

CUresult cuDeviceTotalMem(size_t* size_bytes, CUdevice handle) {
  return CallOnDevice(__func__, handle,
                      [&](Device& device) { *size_bytes = device.capacity_bytes(); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice handle) {
  return CallOnDevice(__func__, handle, [&](Device& device) { *context = device.RetainContext(); });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice handle) {
  return CallOnDevice(__func__, handle, [](Device& device) { device.ReleaseContext(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return Device::Call(__func__, Needs::kDriver,
                      [&](Device& device) { device.SetCurrentContext(context); });
}

}  // extern "C"
}  // namespace gradwire::cuda_sim
