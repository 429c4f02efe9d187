find_package(nlohmann_json REQUIRED)

gradwire_executable(gradwire-bench-worker
  SOURCES crowd.cc empty_rpc.cc loaded_workload.cc worker.cc
  DEPS gradwire_client gradwire_proto nlohmann_json::nlohmann_json
  PRECOMPILED gradwire_rpc_headers)
