# The interpreter spends its time in loops over 32 lanes, many of them of fma.
include(CheckCXXSourceRuns)
check_cxx_source_runs(
  "int main() { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
  GRADWIRE_HOST_HAS_AVX2)

# stand_in(TARGET FILE SOURCES...) leaves a shared library under the name that NVIDIA's has.
function(stand_in target file)
  add_library(${target} SHARED ${ARGN})
  _gradwire_configure(${target})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} PREFIX "" SUFFIX "" BUILD_RPATH_USE_ORIGIN ON VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(${target} PRIVATE gradwire_cuda_headers absl::strings)
  # Each PTX instruction rounds once, so the host's compiler may not fuse two.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition
    -ftree-vectorize
    $<$<BOOL:${GRADWIRE_HOST_HAS_AVX2}>:-mavx2 -mfma>)
  # The state outlives dlclose, so the code must too.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
endfunction()

stand_in(gradwire_cuda_sim_driver libcuda.so.1
  driver/context_api.cc driver/device.cc driver/memory_api.cc driver/module_api.cc
  driver/stream_api.cc
  memory/address_space.cc memory/race_detector.cc memory/region.cc
  ptx/body_parser.cc ptx/comparison_instructions.cc ptx/conversion_instructions.cc
  ptx/declaration.cc ptx/float_instructions.cc ptx/integer_instructions.cc ptx/kernel_builder.cc
  ptx/launch.cc ptx/memory_instructions.cc ptx/module.cc ptx/move_instructions.cc ptx/statement.cc
  ptx/tokens.cc ptx/warp.cc)
target_precompile_headers(gradwire_cuda_sim_driver PRIVATE ${GRADWIRE_COMMON_HEADERS})

stand_in(gradwire_cuda_sim_cublas libcublas.so.13 cublas/cublas_api.cc cublas/gemm.cc)
target_link_libraries(gradwire_cuda_sim_cublas PRIVATE gradwire_cuda_sim_driver)

stand_in(gradwire_cuda_sim_nvrtc libnvrtc.so.13 nvrtc/nvrtc_api.cc nvrtc/real_nvrtc.cc)
target_link_libraries(gradwire_cuda_sim_nvrtc PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(gradwire_cuda_sim_nvrtc PRIVATE
  GRADWIRE_CUDA_TOOLKIT_DIR="${GRADWIRE_CUDA_INCLUDE_DIR}/..")

stand_in(gradwire_cuda_sim_nvml libnvidia-ml.so.1 nvml/nvml_api.cc)

add_custom_target(gradwire_cuda_sim)
add_dependencies(gradwire_cuda_sim
  gradwire_cuda_sim_driver gradwire_cuda_sim_cublas gradwire_cuda_sim_nvrtc gradwire_cuda_sim_nvml)
if(GRADWIRE_NCCL_INCLUDE_DIR)
  stand_in(gradwire_cuda_sim_nccl libnccl.so.2 nccl/nccl_api.cc)
  target_link_libraries(gradwire_cuda_sim_nccl PRIVATE gradwire_cuda_sim_driver)
  add_dependencies(gradwire_cuda_sim gradwire_cuda_sim_nccl)
endif()

add_library(gradwire_cuda_sim_control INTERFACE)
target_include_directories(gradwire_cuda_sim_control INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(gradwire_cuda_sim_control INTERFACE ${CMAKE_DL_LIBS})
add_dependencies(gradwire_cuda_sim_control gradwire_cuda_sim)

gradwire_test(cuda_sim_test
  SOURCES tests/driver_test.cc tests/fixture.cc tests/instructions_test.cc
          tests/kernel_bugs_test.cc tests/libraries_test.cc tests/math_test.cc
  DEPS gradwire_cuda_sim_control gradwire_cuda_sim_driver gradwire_cuda_sim_cublas
       gradwire_cuda_sim_nvrtc gradwire_cuda_headers absl::strings)
