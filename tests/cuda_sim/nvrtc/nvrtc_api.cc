// The stand-in NVRTC. It is the real one, but for a cache and for cubins that hold their PTX.
#include <nvrtc.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/cuda_sim/cubin.h"
#include "tests/cuda_sim/nvrtc/real_nvrtc.h"

namespace gradwire::cuda_sim {
namespace {

struct Program {
  Request request;
  Compilation result;
  std::string cubin;  // Empty for a virtual architecture.
};

Program* FromHandle(nvrtcProgram handle) { return reinterpret_cast<Program*>(handle); }

bool NamesRealArchitecture(const std::string& option) {
  return absl::StartsWith(option, "-arch=sm_") ||
         absl::StartsWith(option, "--gpu-architecture=sm_");
}

bool IsForAssembler(const std::string& option) {
  return absl::StartsWith(option, "--ptxas-options") || absl::StartsWith(option, "-Xptxas");
}

bool DisablesCache(const std::string& option) {
  return option == "--no-cache" || option == "-no-cache";
}

// Stopping at PTX skips ptxas, whose output nothing here reads. A caller that passes it options
// wants its verdict, on spills say, and gets it.
Request WithoutNeedlessAssembly(Request request) {
  if (std::ranges::any_of(request.options, IsForAssembler)) return request;
  for (std::string& option : request.options) {
    if (NamesRealArchitecture(option)) absl::StrReplaceAll({{"=sm_", "=compute_"}}, &option);
  }
  return request;
}

void Compile(Program& program) {
  const std::vector<std::string>& options = program.request.options;
  program.cubin.clear();
  if (std::ranges::none_of(options, DisablesCache)) {
    program.result = {NVRTC_ERROR_INVALID_OPTION,
                      "CUDA simulator: pass --no-cache, or NVRTC reaches into the driver"};
    return;
  }
  program.result = CompileWithRealNvrtc(WithoutNeedlessAssembly(program.request));
  if (program.result.status == NVRTC_SUCCESS &&
      std::ranges::any_of(options, NamesRealArchitecture)) {
    program.cubin = absl::StrCat(kCubinMark, program.result.ptx, std::string(1, '\0'));
  }
}

enum class Output : uint8_t { kLog, kPtx, kCubin };

// Texts include their closing zero.
absl::string_view BytesOf(const Program& program, Output output) {
  if (output == Output::kCubin) return program.cubin;
  const std::string& text = output == Output::kLog ? program.result.log : program.result.ptx;
  return {text.c_str(), text.size() + 1};
}

nvrtcResult GetSize(nvrtcProgram handle, Output output, size_t* size_bytes) {
  if (handle == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (size_bytes == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *size_bytes = BytesOf(*FromHandle(handle), output).size();
  return NVRTC_SUCCESS;
}

nvrtcResult GetBytes(nvrtcProgram handle, Output output, char* bytes) {
  if (handle == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (bytes == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  std::ranges::copy(BytesOf(*FromHandle(handle), output), bytes);
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

nvrtcResult nvrtcVersion(int* major, int* minor) {
  return GW_REAL_NVRTC(nvrtcVersion)(major, minor);
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return GW_REAL_NVRTC(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return GW_REAL_NVRTC(nvrtcGetNumSupportedArchs)(count);
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return GW_REAL_NVRTC(nvrtcGetSupportedArchs)(architectures);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* handle, const char* source, const char* name,
                               int header_count, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  if (handle == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (source == nullptr || header_count != 0) return NVRTC_ERROR_INVALID_INPUT;
  *handle = reinterpret_cast<nvrtcProgram>(
      new Program{.request = {.name = name == nullptr ? "" : name, .source = source}});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* handle) {
  if (handle == nullptr || *handle == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  delete FromHandle(*handle);
  *handle = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int option_count, const char* const* options) {
  if (handle == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  Program& program = *FromHandle(handle);
  program.request.options.assign(options, options + option_count);
  Compile(program);
  return program.result.status;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram handle, size_t* size_bytes) {
  return GetSize(handle, Output::kLog, size_bytes);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram handle, char* log) {
  return GetBytes(handle, Output::kLog, log);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram handle, size_t* size_bytes) {
  return GetSize(handle, Output::kPtx, size_bytes);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram handle, char* ptx) {
  return GetBytes(handle, Output::kPtx, ptx);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram handle, size_t* size_bytes) {
  return GetSize(handle, Output::kCubin, size_bytes);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram handle, char* cubin) {
  return GetBytes(handle, Output::kCubin, cubin);
}

}  // extern "C"
}  // namespace gradwire::cuda_sim
