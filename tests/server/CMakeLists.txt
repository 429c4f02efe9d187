gradwire_test(server_test
  SOURCES event_loop_test.cc flags_test.cc handle_table_test.cc request_log_test.cc
          running_server_test.cc steps_test.cc wire_test.cc
  DEPS gradwire_cpu gradwire_server PkgConfig::httplib)

if(GRADWIRE_HAS_CUDA)
  # Beside the simulator's libraries, so that it travels with them.
  add_library(gradwire_counter_probe SHARED counter_probe.cc)
  target_link_libraries(gradwire_counter_probe PRIVATE gradwire_cuda_sim_control Threads::Threads)
  target_compile_options(gradwire_counter_probe PRIVATE ${GRADWIRE_WARNINGS})
  set_target_properties(gradwire_counter_probe PROPERTIES
    OUTPUT_NAME libcounter_probe.so.1 PREFIX "" SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda_sim)
endif()
