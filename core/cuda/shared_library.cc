#include "core/cuda/shared_library.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace gradwire::cuda {

absl::StatusOr<SharedLibrary> SharedLibrary::Open(const char* soname) {
  if (void* handle = dlopen(soname, RTLD_NOW | RTLD_LOCAL)) return SharedLibrary(soname, handle);
  const std::string reason = dlerror();
  // The toolkit that the build found is often not on the loader's path.
  const std::string in_toolkit = absl::StrCat(GRADWIRE_CUDA_LIBRARY_DIR, "/", soname);
  if (void* handle = dlopen(in_toolkit.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    return SharedLibrary(soname, handle);
  }
  return absl::FailedPreconditionError(absl::StrCat("cannot load ", reason));
}

void* SharedLibrary::Address(const char* name) {
  void* address = dlsym(handle_, name);
  if (address == nullptr) {
    status_.Update(absl::FailedPreconditionError(absl::StrCat(soname_, " lacks ", name)));
  }
  return address;
}

}  // namespace gradwire::cuda
