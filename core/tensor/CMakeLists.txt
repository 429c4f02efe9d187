gradwire_library(gradwire_tensor
  SOURCES dtype.cc half.cc host_tensor.cc shape.cc
  DEPS gradwire_base)
