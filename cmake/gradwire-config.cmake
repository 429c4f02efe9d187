# Read by find_package(gradwire), and defines the target gradwire::client.
include(CMakeFindDependencyMacro)

find_dependency(Threads)
find_dependency(absl CONFIG)
# Current Protobuf installs a package file. Debian 12's is found by CMake's module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()
find_dependency(gRPC CONFIG)

include(${CMAKE_CURRENT_LIST_DIR}/gradwire-targets.cmake)
