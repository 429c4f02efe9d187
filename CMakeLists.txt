cmake_minimum_required(VERSION 3.25)
project(gradwire VERSION 0.1.0 LANGUAGES C CXX)

option(GRADWIRE_BUILD_TESTS "Build the tests and the CUDA simulator" ON)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
if(absl_VERSION GREATER 20220623)
  # Later releases deprecate names for which Debian 12's has no replacement.
  list(APPEND GRADWIRE_WARNINGS -Wno-deprecated-declarations -Wno-error=unused-result)
endif()
include(cmake/cuda_headers.cmake)
include(cmake/precompiled_headers.cmake)

add_subdirectory(core)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(bench)
add_subdirectory(examples)
include(cmake/install.cmake)

if(GRADWIRE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
