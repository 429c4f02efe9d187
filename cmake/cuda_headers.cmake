# Only the toolkit's headers are needed to build: its libraries are loaded at run time.
find_path(GRADWIRE_CUDA_INCLUDE_DIR nvrtc.h
          HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)

set(GRADWIRE_HAS_CUDA OFF)
if(EXISTS ${GRADWIRE_CUDA_INCLUDE_DIR}/cuda.h AND EXISTS ${GRADWIRE_CUDA_INCLUDE_DIR}/cublas_v2.h)
  file(STRINGS ${GRADWIRE_CUDA_INCLUDE_DIR}/cuda.h is_cuda_13 REGEX "#define CUDA_VERSION 13[0-9][0-9][0-9]")
  if(is_cuda_13)
    set(GRADWIRE_HAS_CUDA ON)
  endif()
endif()
set(GRADWIRE_HAS_CUDA ${GRADWIRE_HAS_CUDA} CACHE INTERNAL "Read by the scripts")

if(GRADWIRE_HAS_CUDA)
  add_library(gradwire_cuda_headers INTERFACE)
  target_include_directories(gradwire_cuda_headers SYSTEM INTERFACE ${GRADWIRE_CUDA_INCLUDE_DIR})
  message(STATUS "CUDA 13 headers: ${GRADWIRE_CUDA_INCLUDE_DIR}")
else()
  message(STATUS "No CUDA 13 headers (set CUDA_HOME to a toolkit): this build is CPU-only")
endif()
