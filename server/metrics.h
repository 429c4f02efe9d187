// Prometheus metrics. Every label's values come from a fixed list or the token file, never from a
// request.
#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "core/engine/errors.h"
#include "server/caller.h"
#include "server/tenants.h"

namespace gradwire::server {

// Counts and times one method's calls. Thread-safe.
class CallRecorder {
 public:
  virtual ~CallRecorder() = default;
  virtual void Record(absl::StatusCode code, double seconds) = 0;
};

class Metrics {
 public:
  // The tenants are read at each scrape, and must outlive the result.
  static std::unique_ptr<Metrics> Create(const Tenants& tenants);
  virtual ~Metrics() = default;

  // The recorder must not outlive this.
  virtual std::unique_ptr<CallRecorder> AddMethod(const std::string& name) = 0;

  // These four are thread-safe.
  virtual void RecordCost(const CallStats& stats) = 0;
  virtual void RecordCollective(const CollectiveCost& cost) = 0;
  // Counts those of stale and non-finite gradients.
  virtual void RecordRefusal(Reason reason) = 0;
  virtual void RecordBytes(size_t received, size_t sent) = 0;

  // In Prometheus's text format. Thread-safe.
  virtual std::string Page() const = 0;
};

}  // namespace gradwire::server
