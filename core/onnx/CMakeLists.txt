set(schema ${CMAKE_CURRENT_BINARY_DIR}/generated/core/onnx/schema.pb)
add_custom_command(
  OUTPUT ${schema}.h ${schema}.cc
  COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_CURRENT_BINARY_DIR}/generated
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR}/generated core/onnx/schema.proto
  DEPENDS schema.proto
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM)

# Generated code: neither the project's warnings nor its linters apply.
add_library(gradwire_onnx_proto STATIC ${schema}.h ${schema}.cc)
target_include_directories(gradwire_onnx_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(gradwire_onnx_proto PUBLIC protobuf::libprotobuf)

gradwire_library(gradwire_onnx
  SOURCES
    data_types.cc
    folding.cc
    inliner.cc
    model_source.cc
    operators/activations.cc
    operators/arithmetic.cc
    operators/creation.cc
    operators/indexing.cc
    operators/losses.cc
    operators/normalization.cc
    operators/operation.cc
    operators/operator.cc
    operators/recurrent.cc
    operators/reductions.cc
    operators/resize.cc
    operators/shapes.cc
    operators/windows.cc
    program.cc
    pytorch_constants.cc
    reader.cc
    roles.cc
    sources.cc
    stored_tensor.cc
    support.cc
    unroller.cc
    wire_check.cc
  DEPS gradwire_language
  PRIVATE_DEPS gradwire_onnx_proto gradwire_reference absl::flat_hash_set)
