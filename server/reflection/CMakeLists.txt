set(sources error_info.pb.cc health.pb.cc)
add_custom_command(
  OUTPUT ${sources}
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} error_info.proto health.proto
  DEPENDS error_info.proto health.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

# Objects, not an archive: no code refers to them, and they only register themselves.
add_library(gradwire_reflected_schemas OBJECT ${sources})
target_link_libraries(gradwire_reflected_schemas PRIVATE protobuf::libprotobuf)
