if(NOT GRADWIRE_HAS_CUDA)
  gradwire_library(gradwire_cuda SOURCES unavailable.cc DEPS gradwire_device)
  return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cuh)
file(READ prelude.cuh prelude)
configure_file(prelude.cc.in prelude.cc @ONLY)

gradwire_library(gradwire_cuda
  SOURCES batch.cc blas.cc context.cc cuda_device.cc executable.cc kernel_cache.cc kernel_store.cc
          launch.cc
          nvml.cc nvrtc.cc point_writer.cc shared_library.cc source_writer.cc staging.cc
          strategy.cc ${CMAKE_CURRENT_BINARY_DIR}/prelude.cc
  DEPS gradwire_device
  PRIVATE_DEPS gradwire_cuda_headers absl::cleanup PkgConfig::xxhash ${CMAKE_DL_LIBS})
if(GRADWIRE_NCCL_INCLUDE_DIR)
  target_sources(gradwire_cuda PRIVATE nccl_communicator.cc)
else()
  target_sources(gradwire_cuda PRIVATE nccl_unavailable.cc)
endif()

cmake_path(GET GRADWIRE_CUDA_INCLUDE_DIR PARENT_PATH toolkit)
find_path(GRADWIRE_CUDA_LIBRARY_DIR libnvrtc.so.13 PATHS ${toolkit}/lib64 ${toolkit}/lib NO_DEFAULT_PATH)
set_source_files_properties(shared_library.cc PROPERTIES
  COMPILE_DEFINITIONS GRADWIRE_CUDA_LIBRARY_DIR="${GRADWIRE_CUDA_LIBRARY_DIR}")
