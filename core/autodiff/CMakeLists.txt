gradwire_library(gradwire_autodiff
  SOURCES elementwise_rules.cc reverse.cc
  DEPS gradwire_graph)
