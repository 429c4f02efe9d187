find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  # Clang without a runtime of its own. Debian's oneDNN and OpenBLAS use GCC's anyway.
  add_library(OpenMP::OpenMP_CXX INTERFACE IMPORTED GLOBAL)
  target_compile_options(OpenMP::OpenMP_CXX INTERFACE -fopenmp-simd)
  target_link_libraries(OpenMP::OpenMP_CXX INTERFACE gomp)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(HIGHWAY REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
# oneDNN's own CMake file would also need OpenCL's development files.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_package(Gloo CONFIG REQUIRED)

add_library(gradwire_highway INTERFACE)
target_link_libraries(gradwire_highway INTERFACE PkgConfig::HIGHWAY)
# This leaves AVX-512, AVX2 and a portable target, or NEON on Arm.
target_compile_definitions(gradwire_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

gradwire_library(gradwire_cpu
  SOURCES batch.cc cpu_device.cc executable.cc gloo_communicator.cc gloo_lane.cc host.cc
          interpreter.cc lowering.cc matmul.cc merged_operations.cc prefetching.cc product_parts.cc program.cc
          sparse_product.cc stage_builder.cc strands.cc strided_product.cc thread_pool.cc tiling.cc
          totals.cc view.cc simd/conversions.cc simd/maps.cc simd/products.cc simd/reducers.cc
          simd/scalar_math.cc simd/sparse_products.cc simd/strand.cc
  DEPS gradwire_device
  PRIVATE_DEPS gradwire_highway PkgConfig::SLEEF PkgConfig::OPENBLAS ${DNNL_LIBRARY}
               OpenMP::OpenMP_CXX Threads::Threads gloo
  PRECOMPILED OWN)

# Highway includes each of these again for every instruction set.
set_source_files_properties(simd/conversions.cc simd/maps.cc simd/products.cc simd/reducers.cc
                            simd/sparse_products.cc simd/strand.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A value must have the same bits wherever it is computed, so the compiler may not fuse arithmetic.
# Nothing reads floating-point flags or errno, and buffers are read as whatever type they now hold.
target_compile_options(gradwire_cpu PRIVATE -ffp-contract=off -fno-trapping-math -fno-math-errno
                                            -fno-strict-aliasing)
# GCC 12 takes the unused elements of a moved absl::InlinedVector for uninitialised reads.
target_compile_options(gradwire_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
