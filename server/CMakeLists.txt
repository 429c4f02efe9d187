find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)

add_subdirectory(group)
add_subdirectory(standard_protos)

gradwire_library(gradwire_server
  SOURCES address.cc algebra_handlers.cc call_context.cc calls.cc certificates.cc compute_handlers.cc
          credentials.cc device_choice.cc diagnosis_handlers.cc download.cc error_details.cc
          event_loop.cc filler.cc fingerprint.cc flags.cc frontend.cc gate.cc gradient_handlers.cc
          grpc_caller.cc queued_calls.cc
          handle_table.cc health.cc info_handlers.cc jacobian_handlers.cc labels.cc
          lifetime_handlers.cc lifetimes.cc log.cc messages.cc metrics.cc metrics_endpoint.cc
          onnx_import.cc optimizer_handlers.cc parameter_handlers.cc request_log.cc reverse_axes.cc
          server.cc steps.cc tenants.cc tensor_codec.cc tokens.cc trimmer.cc upload.cc watched_files.cc
          group/all_reduce.cc group/board.cc group/broadcast.cc group/collective.cc group/group.cc
          group/links.cc group/meeting.cc group/options.cc
          state/files.cc state/manifest.cc state/moment.cc state/read_object.cc
          state/save_handler.cc state/saved_state.cc state/tenant_folder.cc state/tensor_file.cc
          state/write_object.cc
  DEPS gradwire_engine gradwire_proto
  PRIVATE_DEPS gradwire_cpu gradwire_cuda gradwire_health_proto gradwire_onnx gradwire_peer_proto
               CLI11::CLI11
               gRPC::grpc++_reflection prometheus-cpp::core PkgConfig::httplib PkgConfig::xxhash
               OpenSSL::SSL absl::random_random nlohmann_json::nlohmann_json spdlog::spdlog
  PRECOMPILED gradwire_rpc_headers)
target_compile_definitions(gradwire_server PRIVATE GRADWIRE_VERSION="${PROJECT_VERSION}")
# These are slow to compile and share little with the rest, whose rebuilds they would hold up.
set_source_files_properties(credentials.cc event_loop.cc flags.cc frontend.cc gate.cc grpc_caller.cc
                            health.cc metrics_endpoint.cc queued_calls.cc server.cc
                            PROPERTIES UNITY_GROUP transport)

gradwire_executable(gradwire-server SOURCES main.cc DEPS gradwire_server gradwire_error_info_proto
                    PRECOMPILED gradwire_rpc_headers)
