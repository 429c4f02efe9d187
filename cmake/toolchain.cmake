set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# -O3 builds much more slowly and gains nothing: the hot loops are explicit SIMD or library calls.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# The same for libraries and programs, which share precompiled headers.
add_compile_options(-fPIC -pthread)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  # Relative paths let checkouts in different folders share the cache. Without the sloppiness, nothing
  # that uses a precompiled header is cached.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE_PROGRAM})
endif()

find_program(MOLD_PROGRAM mold)
if(MOLD_PROGRAM)
  add_link_options(-fuse-ld=mold -Wl,--as-needed)
endif()

# Designated initialisers leave fields at their defaults on purpose. GCC 12 reports overlaps in
# std::string, and unset bytes in absl::InlinedVector and std::optional, that cannot matter.
set(GRADWIRE_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Werror -Wno-missing-field-initializers
                      "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
