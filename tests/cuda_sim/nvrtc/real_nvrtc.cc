#include "tests/cuda_sim/nvrtc/real_nvrtc.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/cuda_sim/files.h"

// Tells a stand-in from the real library, which has the same name.
extern "C" void GradwireCudaSimNvrtc() {}

namespace gradwire::cuda_sim {
namespace {

std::filesystem::path LibraryOf(const void* symbol) {
  Dl_info info{};
  dladdr(symbol, &info);
  return info.dli_fname;
}

std::vector<std::string> CandidatePaths() {
  std::vector<std::string> folders;
  if (const char* path = std::getenv("LD_LIBRARY_PATH")) {
    folders = absl::StrSplit(path, ':', absl::SkipEmpty());
  }
  for (const char* toolkit :
       std::initializer_list<const char*>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                          GRADWIRE_CUDA_TOOLKIT_DIR, "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    folders.push_back(absl::StrCat(toolkit, "/lib64"));
    folders.push_back(absl::StrCat(toolkit, "/lib"));
  }
  for (std::string& folder : folders) folder += "/libnvrtc.so.13";
  folders.emplace_back("libnvrtc.so");  // The one name left under which the loader can look.
  return folders;
}

void* OpenRealLibrary() {
  const std::vector<std::string> paths = CandidatePaths();
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr && dlsym(library, "GradwireCudaSimNvrtc") == nullptr) return library;
  }
  std::fprintf(stderr, "CUDA simulator: the real NVRTC is none of %s. Set CUDA_HOME.\n",
               absl::StrJoin(paths, ", ").c_str());
  std::abort();
}

template <typename GetSize, typename GetText>
std::string ReadText(nvrtcProgram program, GetSize get_size, GetText get_text) {
  size_t size_bytes = 0;
  if (get_size(program, &size_bytes) != NVRTC_SUCCESS || size_bytes == 0) return "";
  std::string text(size_bytes, '\0');
  get_text(program, text.data());
  text.pop_back();
  return text;
}

Compilation Compile(const Request& request) {
  nvrtcProgram program = nullptr;
  Compilation result;
  result.status = GW_REAL_NVRTC(nvrtcCreateProgram)(&program, request.source.c_str(),
                                                    request.name.c_str(), 0, nullptr, nullptr);
  if (result.status != NVRTC_SUCCESS) return result;
  std::vector<const char*> options;
  options.reserve(request.options.size());
  for (const std::string& option : request.options) options.push_back(option.c_str());
  result.status =
      GW_REAL_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());
  result.log =
      ReadText(program, GW_REAL_NVRTC(nvrtcGetProgramLogSize), GW_REAL_NVRTC(nvrtcGetProgramLog));
  result.ptx = ReadText(program, GW_REAL_NVRTC(nvrtcGetPTXSize), GW_REAL_NVRTC(nvrtcGetPTX));
  GW_REAL_NVRTC(nvrtcDestroyProgram)(&program);
  return result;
}

// The library's size stands for the patch level, which nvrtcVersion does not give.
std::string CacheKey(const Request& request) {
  int major = 0;
  int minor = 0;
  GW_REAL_NVRTC(nvrtcVersion)(&major, &minor);
  std::error_code ignored;
  const uintmax_t library_bytes =
      std::filesystem::file_size(LibraryOf(RealNvrtcSymbol("nvrtcVersion")), ignored);
  return absl::StrCat(major, ".", minor, " ", library_bytes, "\n", request.name, "\n",
                      absl::StrJoin(request.options, "\n"), "\n\n", request.source);
}

std::filesystem::path CacheFolder() {
  if (const char* folder = std::getenv("GRADWIRE_SIM_CACHE_DIR")) return folder;
  return LibraryOf(reinterpret_cast<void*>(GradwireCudaSimNvrtc)).parent_path() / "nvrtc_cache";
}

// An entry is its key, the log and the PTX, each ended by a zero byte. Holding the whole key makes
// a clash of hashes a miss.
std::optional<Compilation> ReadEntry(const std::filesystem::path& path, const std::string& key) {
  std::ifstream file(path, std::ios::binary);
  std::string stored_key;
  Compilation entry{.status = NVRTC_SUCCESS};
  for (std::string* field : {&stored_key, &entry.log, &entry.ptx}) std::getline(file, *field, '\0');
  if (!file.good() || stored_key != key) return std::nullopt;
  return entry;
}

// A cache that cannot be written only costs time.
void WriteEntry(const std::filesystem::path& path, const std::string& key,
                const Compilation& entry) {
  const std::string end(1, '\0');
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  ReplaceFile(path, absl::StrCat(key, end, entry.log, end, entry.ptx, end));
}

}  // namespace

void* RealNvrtcSymbol(const char* name) {
  static void* const library = OpenRealLibrary();
  return dlsym(library, name);
}

Compilation CompileWithRealNvrtc(const Request& request) {
  const std::string key = CacheKey(request);
  const std::filesystem::path path =
      CacheFolder() / absl::StrCat(absl::Hex(std::hash<std::string>{}(key), absl::kZeroPad16));
  if (std::optional<Compilation> entry = ReadEntry(path, key)) return *std::move(entry);
  Compilation result = Compile(request);
  if (result.status == NVRTC_SUCCESS) WriteEntry(path, key, result);
  return result;
}

}  // namespace gradwire::cuda_sim
