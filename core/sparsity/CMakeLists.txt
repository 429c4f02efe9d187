gradwire_library(gradwire_sparsity
  SOURCES coloring.cc column_sets.cc decompression.cc dependence.cc detector.cc pattern.cc
  DEPS gradwire_graph)
