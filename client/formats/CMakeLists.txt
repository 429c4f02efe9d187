# Debian's package file for libzip needs its command-line tools too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)
find_package(nlohmann_json REQUIRED)
find_path(GRADWIRE_UTF8CPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

gradwire_library(gradwire_formats
  SOURCES elements.cc json_events.cc json_tensors.cc json_writer.cc npy.cc npz.cc safetensors.cc
          tensor_file.cc text.cc
  DEPS gradwire_client absl::function_ref
  PRIVATE_DEPS PkgConfig::LIBZIP nlohmann_json::nlohmann_json absl::cord)
target_include_directories(gradwire_formats SYSTEM PRIVATE ${GRADWIRE_UTF8CPP_INCLUDE_DIR})
