gradwire_library(gradwire_compiler
  SOURCES plan.cc
  DEPS gradwire_graph)
