# Parsing the libraries' headers is about half of a source's time, for the compiler and for
# clang-tidy. The project's own are left out, so that a change to one rebuilds only its users.
# Sources still include what they use: -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON builds without these.
set(GRADWIRE_COMMON_HEADERS
  <algorithm> <array> <chrono> <cmath> <deque> <functional> <map> <memory> <numeric> <optional>
  <string> <variant> <vector>
  <absl/algorithm/container.h> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/container/inlined_vector.h> <absl/functional/function_ref.h> <absl/status/statusor.h>
  <absl/strings/str_cat.h> <absl/strings/str_join.h> <absl/synchronization/mutex.h>)

# gradwire_precompiled(NAME HEADER...): a target whose headers others take with REUSE_FROM. They
# must have its flags.
function(gradwire_precompiled name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_precompile_headers(${name} PRIVATE ${GRADWIRE_COMMON_HEADERS} ${ARGN})
  target_link_libraries(${name} PRIVATE absl::base)
  _gradwire_configure(${name})
endfunction()

gradwire_precompiled(gradwire_common_headers)
