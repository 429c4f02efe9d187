gradwire_test(client_test
  SOURCES algebra_test.cc client_test.cc derivatives_test.cc diagnosis_test.cc group_test.cc
          jacobian_test.cc open_line_test.cc pipeline_test.cc proxy.cc server_process.cc transport_test.cc
  DEPS gradwire_client)
target_compile_definitions(client_test PRIVATE GRADWIRE_SERVER_PATH="$<TARGET_FILE:gradwire-server>")
add_dependencies(client_test gradwire-server)
