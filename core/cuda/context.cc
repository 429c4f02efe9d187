#include "core/cuda/context.h"

#include <array>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "core/base/math.h"
#include "core/base/status.h"

namespace gradwire::cuda {
namespace {

constexpr int kOldestDriver = 13000;
constexpr int kOldestArchitecture = 75;

// Those for which cuda.h says that the process must be relaunched, and three more that leave the
// context in doubt.
constexpr auto kFatalErrors = std::to_array<CUresult>(
    {CUDA_ERROR_CONTAINED, CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_LAUNCH_TIMEOUT,
     CUDA_ERROR_HARDWARE_STACK_ERROR, CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_MISALIGNED_ADDRESS,
     CUDA_ERROR_INVALID_ADDRESS_SPACE, CUDA_ERROR_INVALID_PC, CUDA_ERROR_LAUNCH_FAILED,
     CUDA_ERROR_TENSOR_MEMORY_LEAK, CUDA_ERROR_MPS_CLIENT_TERMINATED, CUDA_ERROR_EXTERNAL_DEVICE,
     CUDA_ERROR_ASSERT, CUDA_ERROR_ECC_UNCORRECTABLE, CUDA_ERROR_UNKNOWN});

class DriverAllocator : public Allocator {
 public:
  explicit DriverAllocator(const Context& context) : context_(context) {}

  absl::StatusOr<uintptr_t> Allocate(int64_t size_bytes) override {
    CUdeviceptr address = 0;
    GW_RETURN_IF_ERROR(
        context_.Check(context_.api().cuMemAlloc(&address, size_bytes), "allocating memory"));
    return address;
  }

  void Free(uintptr_t address, int64_t /*size_bytes*/) override {
    context_.MakeCurrent();  // A pool's last blocks are freed outside any turn.
    context_.api().cuMemFree(address);
  }

 private:
  const Context& context_;
};

}  // namespace

Context::Turn::Turn(Context& context) : lock_(&context.mutex_) { context.MakeCurrent(); }

absl::StatusOr<std::unique_ptr<Context>> Context::Open(int ordinal) {
  GW_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open("libcuda.so.1"));
  Driver api;
  GW_DRIVER_FUNCTIONS(GW_FIND_FUNCTION)
  GW_RETURN_IF_ERROR(library.status());
  std::unique_ptr<Context> context(new Context(api));
  GW_RETURN_IF_ERROR(context->FindCard(ordinal));
  GW_RETURN_IF_ERROR(context->Start());
  return context;
}

absl::Status Context::FindCard(int ordinal) {
  constexpr absl::string_view kAction = "looking for the card";
  GW_RETURN_IF_ERROR(Check(api_.cuInit(0), "starting the driver"));
  int version = 0;
  GW_RETURN_IF_ERROR(Check(api_.cuDriverGetVersion(&version), kAction));
  if (version < kOldestDriver) {
    return absl::FailedPreconditionError(
        absl::StrCat("the NVIDIA driver supports CUDA ", version / 1000, ".", version % 1000 / 10,
                     ", and CUDA 13 (driver 580 or later) is needed"));
  }
  int count = 0;
  GW_RETURN_IF_ERROR(Check(api_.cuDeviceGetCount(&count), kAction));
  if (ordinal < 0 || ordinal >= count) {
    return absl::NotFoundError(
        absl::StrCat("there is no cuda:", ordinal, ": the driver sees ", count, " card(s)"));
  }

  GW_RETURN_IF_ERROR(Check(api_.cuDeviceGet(&device_, ordinal), kAction));
  std::array<char, 256> name{};
  std::array<char, 32> bus_id{};
  size_t memory_bytes = 0;
  int major = 0;
  int minor = 0;
  const auto attribute = [&](int& value, CUdevice_attribute which) {
    return api_.cuDeviceGetAttribute(&value, which, device_);
  };
  for (const CUresult result :
       {api_.cuDeviceGetName(name.data(), Count(name) - 1, device_),
        api_.cuDeviceGetPCIBusId(bus_id.data(), Count(bus_id) - 1, device_),
        api_.cuDeviceTotalMem(&memory_bytes, device_),
        attribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        attribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        attribute(card_.multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)}) {
    GW_RETURN_IF_ERROR(Check(result, kAction));
  }
  card_.name = name.data();
  card_.bus_id = bus_id.data();
  card_.architecture = major * 10 + minor;
  card_.memory_bytes = static_cast<int64_t>(memory_bytes);
  if (card_.architecture < kOldestArchitecture) {
    return absl::FailedPreconditionError(absl::StrCat(card_.name, " is sm_", card_.architecture,
                                                      ", and CUDA 13 needs sm_75 or later"));
  }
  return absl::OkStatus();
}

absl::Status Context::Start() {
  GW_RETURN_IF_ERROR(Check(api_.cuDevicePrimaryCtxRetain(&context_, device_), "making a context"));
  const Turn turn(*this);
  for (CUstream* stream : {&stream_, &transfer_stream_}) {
    GW_RETURN_IF_ERROR(
        Check(api_.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING), "making a stream"));
  }
  return absl::OkStatus();
}

Context::~Context() {
  if (context_ == nullptr) return;
  const Turn turn(*this);
  for (CUstream stream : {stream_, transfer_stream_}) {
    if (stream != nullptr) api_.cuStreamDestroy(stream);
  }
  api_.cuDevicePrimaryCtxRelease(device_);
}

absl::Status Context::Check(CUresult result, absl::string_view action) const {
  if (result == CUDA_SUCCESS) return absl::OkStatus();
  if (absl::c_linear_search(kFatalErrors, result)) is_lost_ = true;
  const char* name = nullptr;
  const char* meaning = nullptr;
  api_.cuGetErrorName(result, &name);
  api_.cuGetErrorString(result, &meaning);
  return {result == CUDA_ERROR_OUT_OF_MEMORY ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat("CUDA failed while ", action, ": ", absl::NullSafeStringView(meaning), " (",
                       absl::NullSafeStringView(name), ")")};
}

std::unique_ptr<Allocator> Context::MakeAllocator() {
  return std::make_unique<DriverAllocator>(*this);
}

}  // namespace gradwire::cuda
