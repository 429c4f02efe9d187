gradwire_test(reference_test
  SOURCES evaluate_test.cc programs_test.cc
  DEPS gradwire_test_support)
