# Current Protobuf installs a package file, which also brings in its own dependencies. Debian 12's
# has none, and is found by CMake's module.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
  set(old_headers <google/protobuf/map_field_inl.h>)
endif()
find_package(gRPC CONFIG REQUIRED GLOBAL)

gradwire_precompiled(gradwire_rpc_headers
  <google/protobuf/generated_message_reflection.h> <google/protobuf/map_entry.h>
  ${old_headers} <google/protobuf/message.h> <grpcpp/grpcpp.h>)
target_link_libraries(gradwire_rpc_headers PRIVATE gRPC::grpc++ protobuf::libprotobuf)

set(protos algebra batch computation derivatives diagnosis errors gradients graph group info
           jacobian lifetime onnx optimizer parameters retry service state stats tensor transfer)
list(TRANSFORM protos PREPEND gradwire/v1/)
list(TRANSFORM protos APPEND .proto OUTPUT_VARIABLE proto_files)
list(TRANSFORM protos APPEND .pb.h OUTPUT_VARIABLE headers)
list(TRANSFORM protos APPEND .pb.cc OUTPUT_VARIABLE sources)
list(APPEND headers gradwire/v1/service.grpc.pb.h)
list(APPEND sources gradwire/v1/service.grpc.pb.cc)

add_custom_command(
  OUTPUT ${headers} ${sources}
  COMMAND protobuf::protoc -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${proto_files}
  COMMAND protobuf::protoc -I. --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> gradwire/v1/service.proto
  DEPENDS ${proto_files}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Generating the protocol's C++ code"
  VERBATIM)

# Generated code: neither the project's warnings nor its linters apply.
add_library(gradwire_proto STATIC ${headers} ${sources})
target_include_directories(gradwire_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(gradwire_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_precompile_headers(gradwire_proto REUSE_FROM gradwire_rpc_headers)

# No code refers to the object that registers the service's descriptor, which reflection needs, so
# linkers would drop it. Compiled together with the stubs, it comes along with them.
set_target_properties(gradwire_proto PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(
  ${CMAKE_CURRENT_BINARY_DIR}/gradwire/v1/service.pb.cc
  ${CMAKE_CURRENT_BINARY_DIR}/gradwire/v1/service.grpc.pb.cc PROPERTIES UNITY_GROUP service)
