#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "core/base/job.h"
#include "core/engine/engine.h"
#include "server/handle_table.h"
#include "server/request_log.h"

namespace gradwire::server {

class SavedState;
struct Group;

// The limits of each tenant.
struct TenantOptions {
  HandleOptions handles;
  RequestLogOptions requests;
  int64_t memory_limit_bytes = 0;     // 0 means only the device's own.
  int max_calls = 1024;               // Running or waiting.
  SavedState* saved_state = nullptr;  // Null where saving is off.
  Group* group = nullptr;             // Null where there is none.
};

// What all the calls of one tenant share. Thread-safe.
struct Backend {
  Backend(std::shared_ptr<Engine> shared, std::string reason, const TenantOptions& options,
          std::string name = "")
      : engine(std::move(shared)),
        device_name(engine->device().name()),
        device_reason(std::move(reason)),
        tenant(std::move(name)),
        max_calls(options.max_calls),
        saved_state(options.saved_state),
        group(options.group),
        account(std::make_shared<Account>(options.memory_limit_bytes)),
        handles(options.handles),
        requests(options.requests) {}

  // While the result lives, what this thread takes of the device counts as the tenant's.
  JobScope ChargeMemory() const { return JobScope(account); }

  const std::shared_ptr<Engine> engine;  // First, so that it outlives the objects' buffers.
  const std::string device_name;
  const std::string device_reason;  // Why this device was chosen.
  const std::string tenant;
  const int max_calls;
  SavedState* const saved_state;
  Group* const group;
  const std::shared_ptr<Account> account;
  HandleTable handles;
  RequestLog requests;
  std::atomic<int> running_calls = 0;
};

}  // namespace gradwire::server
