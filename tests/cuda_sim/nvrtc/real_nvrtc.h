// The toolkit's own NVRTC, which the stand-in hides from the loader.
#pragma once

#include <nvrtc.h>

#include <string>
#include <vector>

namespace gradwire::cuda_sim {

// A function of the real library. Ends the process, and says why, if there is none.
void* RealNvrtcSymbol(const char* name);

#define GW_REAL_NVRTC(function) reinterpret_cast<decltype(&function)>(RealNvrtcSymbol(#function))

struct Request {
  std::string name;
  std::string source;
  std::vector<std::string> options;
};

struct Compilation {
  nvrtcResult status = NVRTC_ERROR_INVALID_PROGRAM;
  std::string log;
  std::string ptx;
};

// Compiles with the real library, or finds the result of doing so on disk. Thread-safe, and
// processes may share the cache.
Compilation CompileWithRealNvrtc(const Request& request);

}  // namespace gradwire::cuda_sim
