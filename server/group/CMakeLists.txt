set(peer peer.grpc.pb.cc peer.grpc.pb.h peer.pb.cc peer.pb.h)
add_custom_command(
  OUTPUT ${peer}
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> peer.proto
  DEPENDS peer.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

add_library(gradwire_peer_proto STATIC ${peer})
set_target_properties(gradwire_peer_proto PROPERTIES UNITY_BUILD ON)
target_include_directories(gradwire_peer_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gradwire_peer_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_precompile_headers(gradwire_peer_proto REUSE_FROM gradwire_rpc_headers)
