#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace gradwire::cuda {

// A library that is loaded at run time, and stays loaded until the process ends.
class SharedLibrary {
 public:
  static absl::StatusOr<SharedLibrary> Open(const char* soname);

  template <typename Function>
  void Find(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(Address(name));
  }

  // Names a symbol that Find missed, if it missed any.
  const absl::Status& status() const { return status_; }

 private:
  SharedLibrary(const char* soname, void* handle) : soname_(soname), handle_(handle) {}
  void* Address(const char* name);

  std::string soname_;
  void* handle_;
  absl::Status status_;
};

}  // namespace gradwire::cuda

// For lists of functions. NVIDIA's headers map many names to versioned ones (cuMemAlloc to
// cuMemAlloc_v2), so a name is quoted only after it has been expanded.
#define GW_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define GW_FIND_FUNCTION(name) library.Find(GW_QUOTE(name), api.name);
#define GW_QUOTE(name) #name
