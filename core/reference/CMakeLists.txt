gradwire_library(gradwire_reference
  SOURCES evaluate.cc scalars.cc
  DEPS gradwire_graph)
