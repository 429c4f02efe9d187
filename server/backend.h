#pragma once

#include <memory>
#include <string>
#include <utility>

#include "core/engine/engine.h"
#include "server/handle_table.h"

namespace gradwire::server {

// What all the calls share. Thread-safe.
struct Backend {
  Backend(std::unique_ptr<Engine> chosen, std::string reason, HandleOptions handle_options)
      : engine(std::move(chosen)),
        device_name(engine->device().name()),
        device_reason(std::move(reason)),
        handles(std::move(handle_options)) {}

  const std::unique_ptr<Engine> engine;  // First, so that it outlives the objects' buffers.
  const std::string device_name;
  const std::string device_reason;  // Why this device was chosen.
  HandleTable handles;
};

}  // namespace gradwire::server
