gradwire_library(gradwire_graph
  SOURCES elementwise.cc graph.cc primitives.cc scalar.cc
  DEPS gradwire_tensor)
