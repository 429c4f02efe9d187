gradwire_library(gradwire_device
  SOURCES device.cc memory_pool.cc
  DEPS gradwire_compiler)
