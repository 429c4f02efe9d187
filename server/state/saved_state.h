#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace gradwire::server {

struct Backend;
class Tenants;

struct StateOptions {
  std::string folder;  // Empty turns saving off.
  // From the end of one round of saves to the next. Zero means none.
  double save_interval_seconds = 60;
};

struct SaveReport {
  int64_t object_count = 0;
  int64_t written_bytes = 0;
};

// Keeps every tenant's named objects in a folder: see docs/saved-state.md. Thread-safe.
class SavedState {
 public:
  // Takes the folder for this process, creating it if need be.
  static absl::StatusOr<std::unique_ptr<SavedState>> Open(const StateOptions& options);
  // Waits for a running round of saves, and makes no other.
  virtual ~SavedState() = default;

  // Loads the folder, and saves at the interval from then on. Call it once, before any client can
  // create a name. The tenants must outlive this.
  virtual absl::Status Start(Tenants& tenants) = 0;

  // Returns once the tenant's named objects, as they were at some moment of this call, are durable.
  // Only where saving is on.
  virtual absl::StatusOr<SaveReport> Save(Backend& backend) = 0;
  // The same for each tenant. It logs a failure, and goes on to the others.
  virtual absl::Status SaveAll() = 0;

  // In Prometheus's text format.
  virtual std::string MetricsPage() const = 0;
};

}  // namespace gradwire::server
