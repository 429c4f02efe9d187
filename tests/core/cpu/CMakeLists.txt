gradwire_test(cpu_test
  SOURCES device_test.cc kernels_test.cc math_test.cc products_test.cc routines_test.cc
          sparse_products_test.cc thread_pool_test.cc
  DEPS gradwire_cpu gradwire_highway gradwire_test_support)
