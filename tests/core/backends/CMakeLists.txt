gradwire_test(backends_test
  SOURCES batches_test.cc devices.cc functions_test.cc kernels_test.cc operations_test.cc
          programs_test.cc rewrites_test.cc transfer_test.cc
  DEPS gradwire_cpu gradwire_cuda gradwire_test_support
  LABELS gpu)
target_compile_definitions(backends_test PRIVATE GRADWIRE_HAS_CUDA=$<BOOL:${GRADWIRE_HAS_CUDA}>)
# The longest, so CTest starts it first.
set_tests_properties(backends_test PROPERTIES COST 100)
