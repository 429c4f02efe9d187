#include "core/cuda/nvrtc.h"

#include <nvrtc.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/cuda/shared_library.h"

namespace gradwire::cuda {
namespace {

// clang-format off
#define GW_NVRTC_FUNCTIONS(X)                                                   \
  X(nvrtcCompileProgram) X(nvrtcCreateProgram) X(nvrtcDestroyProgram)           \
  X(nvrtcGetCUBIN) X(nvrtcGetCUBINSize) X(nvrtcGetErrorString) X(nvrtcGetPTX)   \
  X(nvrtcGetPTXSize) X(nvrtcGetProgramLog) X(nvrtcGetProgramLogSize) X(nvrtcVersion)
// clang-format on

struct Nvrtc {
  GW_NVRTC_FUNCTIONS(GW_DECLARE_FUNCTION)

  absl::Status Check(nvrtcResult result, absl::string_view detail = "") const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("NVRTC failed: ", nvrtcGetErrorString(result), detail));
  }

  absl::StatusOr<std::string> Fetch(nvrtcProgram program, decltype(nvrtcGetPTXSize) get_size,
                                    decltype(nvrtcGetPTX) get) const {
    size_t size_bytes = 0;
    GW_RETURN_IF_ERROR(Check(get_size(program, &size_bytes)));
    std::string bytes(size_bytes, '\0');
    GW_RETURN_IF_ERROR(Check(get(program, bytes.data())));
    return bytes;
  }
};

const absl::StatusOr<Nvrtc>& TheNvrtc() {
  static const auto* const kNvrtc = new auto([]() -> absl::StatusOr<Nvrtc> {
    GW_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open("libnvrtc.so.13"));
    Nvrtc api;
    GW_NVRTC_FUNCTIONS(GW_FIND_FUNCTION)
    GW_RETURN_IF_ERROR(library.status());
    return api;
  }());
  return *kNvrtc;
}

// Without the 1, ptxas spills registers to fit more blocks on a multiprocessor.
constexpr absl::string_view kKernelHead =
    "\nextern \"C\" __global__ void __launch_bounds__(kBlock, 1) ";

std::vector<std::string> FlagsOf(const NvrtcOptions& options) {
  // A value that two kernels compute must come out the same in both, or the gradient of a maximum
  // would find no element equal to it. Contraction into multiply-adds could break that.
  std::vector<std::string> flags = {absl::StrCat("--gpu-architecture=sm_", options.architecture),
                                    "--fmad=false", "--no-cache"};
  flags.insert(flags.end(), options.extra_flags.begin(), options.extra_flags.end());
  return flags;
}

}  // namespace

std::string KernelName(int position) { return absl::StrCat("gradwire_", position); }

absl::Status LoadNvrtc() { return TheNvrtc().status(); }

std::string DescribeToolchain(const NvrtcOptions& options) {
  int major = 0;
  int minor = 0;
  if (TheNvrtc().ok()) TheNvrtc()->nvrtcVersion(&major, &minor);
  return absl::StrCat(major, ".", minor, " ", absl::StrJoin(FlagsOf(options), " "), kPrelude,
                      kKernelHead, KernelName(0));
}

absl::StatusOr<CompiledKernels> CompileKernels(absl::Span<const std::string> kernels,
                                               const NvrtcOptions& options) {
  GW_RETURN_IF_ERROR(LoadNvrtc());
  const Nvrtc& api = *TheNvrtc();
  std::string source = kPrelude;
  for (int i = 0; i < Count(kernels); ++i) {
    absl::StrAppend(&source, kKernelHead, KernelName(i), kernels[i]);
  }
  const std::vector<std::string> flag_texts = FlagsOf(options);
  std::vector<const char*> flags;
  flags.reserve(flag_texts.size());
  for (const std::string& flag : flag_texts) flags.push_back(flag.c_str());

  nvrtcProgram program = nullptr;
  GW_RETURN_IF_ERROR(api.Check(
      api.nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { api.nvrtcDestroyProgram(&program); };
  if (const nvrtcResult result = api.nvrtcCompileProgram(program, Count(flags), flags.data());
      result != NVRTC_SUCCESS) {
    const auto log = api.Fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
    return api.Check(result, absl::StrCat("\n", log.value_or("").substr(0, 2000)));
  }

  CompiledKernels compiled;
  GW_ASSIGN_OR_RETURN(compiled.cubin, api.Fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN));
  if (options.keep_ptx) {
    GW_ASSIGN_OR_RETURN(compiled.ptx, api.Fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX));
  }
  return compiled;
}

}  // namespace gradwire::cuda
