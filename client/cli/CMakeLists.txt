gradwire_library(gradwire_commands
  SOURCES arguments.cc data_commands.cc display.cc failures.cc files.cc graph_call.cc
          graph_commands.cc graph_source.cc inspect_commands.cc invocation.cc objects.cc report.cc
          set_commands.cc
  DEPS gradwire_client gradwire_formats absl::cord
  PRIVATE_DEPS absl::cleanup absl::str_format)

find_package(CLI11 REQUIRED)
gradwire_executable(gradwire SOURCES main.cc DEPS gradwire_commands CLI11::CLI11)
target_compile_definitions(gradwire PRIVATE GRADWIRE_VERSION="${PROJECT_VERSION}")
# It only parses a command line, and optimizing CLI11 takes most of its build time.
target_compile_options(gradwire PRIVATE -O0)
