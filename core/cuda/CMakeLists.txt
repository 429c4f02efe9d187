gradwire_library(gradwire_cuda SOURCES unavailable.cc DEPS gradwire_device)
