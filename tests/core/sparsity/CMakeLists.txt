gradwire_test(sparsity_test
  SOURCES coloring_test.cc detector_test.cc
  DEPS gradwire_sparsity gradwire_test_support)
