gradwire_test(language_test
  SOURCES conventions_test.cc derivatives_test.cc errors_test.cc evaluation.cc functions_test.cc
          layers_test.cc limits_test.cc manual_test.cc syntax_test.cc types_test.cc
  DEPS gradwire_cpu gradwire_test_support Threads::Threads)
