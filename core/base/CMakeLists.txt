add_library(gradwire_base INTERFACE)
target_include_directories(gradwire_base INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(gradwire_base INTERFACE
  absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::span absl::status
  absl::statusor absl::str_format absl::strings absl::synchronization Threads::Threads)
