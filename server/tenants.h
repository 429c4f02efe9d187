#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/backend.h"

namespace gradwire::server {

// Each tenant's backend. They share only the engine, so no handle, name or request id of one means
// anything to another. A backend lives as long as this does. Thread-safe.
class Tenants {
 public:
  Tenants(std::shared_ptr<Engine> engine, std::string device_reason, TenantOptions options)
      : engine_(std::move(engine)),
        device_reason_(std::move(device_reason)),
        options_(std::move(options)) {}

  // Makes it on first use. Without authentication, the one tenant's name is empty.
  Backend& Get(absl::string_view tenant);
  std::vector<Backend*> All() const;

  Engine& engine() const { return *engine_; }
  const std::string& device_reason() const { return device_reason_; }
  const TenantOptions& options() const { return options_; }

 private:
  const std::shared_ptr<Engine> engine_;
  const std::string device_reason_;
  const TenantOptions options_;
  mutable absl::Mutex mutex_;
  std::map<std::string, std::unique_ptr<Backend>, std::less<>> backends_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::server
