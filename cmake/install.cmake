# The component `runtime` is the server, the command and the proto files. `development` is the C++
# client, for find_package(gradwire).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# A library outside the loader's path, as Debian's OpenMP build of OpenBLAS is, must still be found.
set_target_properties(gradwire-server gradwire PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS gradwire-server gradwire COMPONENT runtime)
install(DIRECTORY proto/gradwire DESTINATION ${CMAKE_INSTALL_DATADIR}/gradwire/proto
        COMPONENT runtime FILES_MATCHING PATTERN *.proto)
install(FILES LICENSE TYPE DOC COMPONENT runtime)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gradwire)
set_target_properties(gradwire_client PROPERTIES EXPORT_NAME client)
# Only for the linker: its headers are not installed.
set_target_properties(gradwire_proto PROPERTIES EXPORT_NAME internal_proto)
target_compile_features(gradwire_client INTERFACE cxx_std_20)
install(TARGETS gradwire_client gradwire_proto EXPORT gradwire-targets COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/cpp/include/ TYPE INCLUDE COMPONENT development)
install(EXPORT gradwire-targets NAMESPACE gradwire:: DESTINATION ${package_folder}
        COMPONENT development)

write_basic_package_version_file(package/gradwire-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES cmake/gradwire-config.cmake ${PROJECT_BINARY_DIR}/package/gradwire-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)
