gradwire_test(compiler_test
  SOURCES batching_test.cc fusion_test.cc layout_test.cc
  DEPS gradwire_cpu gradwire_test_support)
