gradwire_executable(gradwire-fit-line SOURCES fit_line.cc DEPS gradwire_client)
