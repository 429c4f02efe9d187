gradwire_test(cuda_test
  SOURCES codegen_test.cc device_test.cc kernel_store_test.cc
  DEPS gradwire_cuda gradwire_test_support
  LABELS gpu)

gradwire_test(cuda_simulated_test
  SOURCES simulated_test.cc
  DEPS gradwire_cuda gradwire_cuda_sim_control gradwire_test_support)
