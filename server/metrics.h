// Prometheus metrics. Every label's values come from a fixed list, never from a request.
#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "server/backend.h"

namespace gradwire::server {

// Counts and times one method's calls. Thread-safe.
class CallRecorder {
 public:
  virtual ~CallRecorder() = default;
  virtual void Record(absl::StatusCode code, double seconds) = 0;
};

class Metrics {
 public:
  // The backend is read at each scrape, and must outlive the result.
  static std::unique_ptr<Metrics> Create(const Backend& backend);
  virtual ~Metrics() = default;

  // The recorder must not outlive this.
  virtual std::unique_ptr<CallRecorder> AddMethod(const std::string& name) = 0;

  // In Prometheus's text format. Thread-safe.
  virtual std::string Page() const = 0;
};

}  // namespace gradwire::server
