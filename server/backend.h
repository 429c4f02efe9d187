#pragma once

#include <memory>
#include <string>
#include <utility>

#include "core/engine/engine.h"
#include "server/handle_table.h"
#include "server/request_log.h"

namespace gradwire::server {

// What all the calls share. Thread-safe.
struct Backend {
  Backend(std::unique_ptr<Engine> chosen, std::string reason, HandleOptions handle_options,
          RequestLogOptions request_options = {})
      : engine(std::move(chosen)),
        device_name(engine->device().name()),
        device_reason(std::move(reason)),
        handles(std::move(handle_options)),
        requests(std::move(request_options)) {}

  const std::unique_ptr<Engine> engine;  // First, so that it outlives the objects' buffers.
  const std::string device_name;
  const std::string device_reason;  // Why this device was chosen.
  HandleTable handles;
  RequestLog requests;
};

}  // namespace gradwire::server
