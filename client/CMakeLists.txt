gradwire_library(gradwire_client
  SOURCES cpp/algebra.cc cpp/batch_queue.cc cpp/channel.cc cpp/client.cc cpp/collective.cc
          cpp/connection.cc cpp/diagnosis.cc cpp/download.cc cpp/expressions.cc cpp/fresh_memory.cc
          cpp/graph.cc cpp/group.cc cpp/jacobian.cc cpp/model_files.cc cpp/onnx.cc cpp/open_line.cc
          cpp/optimizer.cc cpp/pipeline.cc cpp/ranks.cc cpp/reference.cc cpp/run.cc cpp/sets.cc cpp/shards.cc
          cpp/stream_queue.cc cpp/tensor.cc cpp/transfer.cc cpp/wire.cc
  DEPS absl::span absl::statusor absl::strings absl::time
  PRIVATE_DEPS gradwire_proto absl::cord absl::function_ref absl::synchronization
  PRECOMPILED gradwire_rpc_headers)
target_include_directories(gradwire_client
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cpp/include>)

add_subdirectory(formats)
add_subdirectory(cli)
