find_package(nlohmann_json REQUIRED)

gradwire_library(gradwire_test_support
  SOURCES cases.cc checks.cc function_table.cc harness.cc random_graph.cc set_graphs.cc
          tensors.cc
  DEPS gradwire_autodiff gradwire_compiler gradwire_device gradwire_language gradwire_reference
       GTest::gtest
  PRIVATE_DEPS absl::str_format nlohmann_json::nlohmann_json)
