gradwire_library(gradwire_cuda SOURCES no_cuda.cc DEPS gradwire_device)
