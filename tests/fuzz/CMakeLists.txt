find_package(nlohmann_json REQUIRED)

gradwire_library(gradwire_fuzz_support
  SOURCES mutator.cc session.cc
  DEPS gradwire_cpu gradwire_formats gradwire_onnx gradwire_onnx_proto gradwire_server
       nlohmann_json::nlohmann_json
  PRECOMPILED gradwire_rpc_headers)
if(CMAKE_CXX_FLAGS MATCHES "sanitize=fuzzer")
  target_link_options(gradwire_fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  gradwire_library(gradwire_fuzz_replay SOURCES replay.cc)
  target_link_libraries(gradwire_fuzz_replay PRIVATE gradwire_fuzz_support)
  target_link_libraries(gradwire_fuzz_support INTERFACE gradwire_fuzz_replay)
endif()

add_custom_target(fuzzers)
foreach(name files language onnx requests)
  gradwire_executable(${name}_fuzzer SOURCES ${name}_fuzzer.cc DEPS gradwire_fuzz_support
                      PRECOMPILED gradwire_rpc_headers)
  set_target_properties(${name}_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(fuzzers ${name}_fuzzer)
endforeach()
# Nothing else in it refers to the service, whose descriptor it looks up by name.
target_link_libraries(requests_fuzzer PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,gradwire_proto>")
set_property(TARGET requests_fuzzer PROPERTY LINK_LIBRARY_OVERRIDE_gradwire_proto WHOLE_ARCHIVE)
