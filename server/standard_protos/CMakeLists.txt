set(health health.grpc.pb.cc health.grpc.pb.h health.pb.cc health.pb.h)
add_custom_command(
  OUTPUT error_info.pb.cc ${health}
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} error_info.proto health.proto
  COMMAND protobuf::protoc --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> health.proto
  DEPENDS error_info.proto health.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

add_library(gradwire_health_proto STATIC ${health})
target_include_directories(gradwire_health_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gradwire_health_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_precompile_headers(gradwire_health_proto REUSE_FROM gradwire_rpc_headers)

# An object, not an archive: no code refers to it, and it only registers itself for reflection.
add_library(gradwire_error_info_proto OBJECT error_info.pb.cc)
target_link_libraries(gradwire_error_info_proto PRIVATE gradwire_health_proto)
target_precompile_headers(gradwire_error_info_proto REUSE_FROM gradwire_rpc_headers)
