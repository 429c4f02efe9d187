#pragma once

#include <memory>

#include "server/gate.h"

namespace gradwire::server {

// grpc.health.v1.Health, which reports SERVING until the gate refuses calls.
//
// gRPC's built-in one uses the callback API. That starts polling threads, through which all the
// other calls then take a detour.
std::unique_ptr<grpc::Service> MakeHealthService(const Gate& gate);

}  // namespace gradwire::server
