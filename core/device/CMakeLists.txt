gradwire_library(gradwire_device
  SOURCES device.cc fair_queue.cc memory_pool.cc
  DEPS gradwire_compiler absl::function_ref absl::time)
