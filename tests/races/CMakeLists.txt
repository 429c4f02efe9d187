add_library(gradwire_tsan_hooks OBJECT EXCLUDE_FROM_ALL abseil_hooks.cc grpc_hooks.cc)
target_link_libraries(gradwire_tsan_hooks PUBLIC absl::synchronization ${CMAKE_DL_LIBS})
target_compile_options(gradwire_tsan_hooks PRIVATE ${GRADWIRE_WARNINGS})
# The hooks find their own names in the program's table of symbols.
target_link_options(gradwire_tsan_hooks INTERFACE -rdynamic)

if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  foreach(program gradwire-server engine_test server_test)
    target_link_libraries(${program} PRIVATE gradwire_tsan_hooks)
  endforeach()
endif()
