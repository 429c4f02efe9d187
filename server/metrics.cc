#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <utility>
#include <vector>

#include "server/version.h"

namespace gradwire::server {
namespace {

using prometheus::MetricType;
using CounterFamily = prometheus::Family<prometheus::Counter>;
using HistogramFamily = prometheus::Family<prometheus::Histogram>;

prometheus::Histogram::BucketBoundaries LatencyBuckets() {
  return {25e-6, 1e-4, 25e-5, 1e-3, 25e-4, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60};
}

class MethodRecorder final : public CallRecorder {
 public:
  MethodRecorder(std::string method, CounterFamily& calls, HistogramFamily& latencies)
      : method_(std::move(method)),
        calls_(calls),
        successes_(CounterOf(absl::StatusCode::kOk)),
        latency_(latencies.Add({{"method", method_}}, LatencyBuckets())) {}

  void Record(absl::StatusCode code, double seconds) override {
    (code == absl::StatusCode::kOk ? successes_ : CounterOf(code)).Increment();
    latency_.Observe(seconds);
  }

 private:
  prometheus::Counter& CounterOf(absl::StatusCode code) {
    return calls_.Add({{"method", method_}, {"code", absl::StatusCodeToString(code)}});
  }

  const std::string method_;
  CounterFamily& calls_;
  prometheus::Counter& successes_;  // Looking a counter up is too slow for the common case.
  prometheus::Histogram& latency_;
};

prometheus::ClientMetric Sample(int64_t value,
                                std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric sample = {.label = std::move(labels)};
  sample.gauge.value = sample.counter.value = static_cast<double>(value);
  return sample;
}

// Figures that the backend keeps anyway, so that calls pay nothing for them.
std::vector<prometheus::MetricFamily> CollectFrom(const Backend& backend) {
  const MemoryUsage memory = backend.engine->device().memory_usage();
  const CacheUsage cache = backend.engine->cache_usage();
  const RequestLogUsage requests = backend.requests.usage();
  const HandleCounts counts = backend.handles.counts();
  std::vector<prometheus::ClientMetric> handles;
  handles.reserve(counts.size());
  for (size_t kind = 0; kind < counts.size(); ++kind) {
    handles.push_back(Sample(counts[kind], {{"kind", std::string(kKindNames[kind])}}));
  }
  return {
      {"gradwire_server_info",
       "Always 1. The labels describe the server.",
       MetricType::Gauge,
       {Sample(1, {{"version", kVersion}, {"device", backend.device_name}})}},
      {"gradwire_device_memory_used_bytes",
       "Device memory in live tensors and running calls.",
       MetricType::Gauge,
       {Sample(memory.used_bytes)}},
      {"gradwire_device_memory_reserved_bytes",
       "Device memory in use or kept for reuse.",
       MetricType::Gauge,
       {Sample(memory.reserved_bytes)}},
      {"gradwire_device_memory_limit_bytes",
       "The most device memory that may be reserved.",
       MetricType::Gauge,
       {Sample(memory.limit_bytes)}},
      {"gradwire_handles", "Live handles.", MetricType::Gauge, std::move(handles)},
      {"gradwire_plan_cache_bytes",
       "Estimated size of the cached graphs and plans.",
       MetricType::Gauge,
       {Sample(cache.size_bytes)}},
      {"gradwire_plan_cache_hits_total",
       "Graphs and plans found in the cache.",
       MetricType::Counter,
       {Sample(cache.hits)}},
      {"gradwire_plan_cache_misses_total",
       "Graphs parsed and plans compiled.",
       MetricType::Counter,
       {Sample(cache.misses)}},
      {"gradwire_request_ids",
       "Finished calls whose request ids are remembered.",
       MetricType::Gauge,
       {Sample(requests.ids)}},
      {"gradwire_request_id_bytes",
       "Estimated size of the remembered ids and replies.",
       MetricType::Gauge,
       {Sample(requests.size_bytes)}},
      {"gradwire_repeats_total",
       "Calls that were not run because of their request ids.",
       MetricType::Counter,
       {Sample(requests.replays, {{"outcome", "replayed"}}),
        Sample(requests.reused_ids, {{"outcome", "id_reused"}}),
        Sample(requests.unknown_outcomes, {{"outcome", "unknown"}})}},
  };
}

class PrometheusMetrics final : public Metrics {
 public:
  explicit PrometheusMetrics(const Backend& backend) : backend_(backend) {}

  std::unique_ptr<CallRecorder> AddMethod(const std::string& name) override {
    return std::make_unique<MethodRecorder>(name, calls_, latencies_);
  }

  std::string Page() const override {
    const prometheus::TextSerializer serializer;
    return serializer.Serialize(registry_.Collect()) + serializer.Serialize(CollectFrom(backend_));
  }

 private:
  const Backend& backend_;
  prometheus::Registry registry_;
  CounterFamily& calls_ = prometheus::BuildCounter()
                              .Name("gradwire_calls_total")
                              .Help("Finished calls.")
                              .Register(registry_);
  HistogramFamily& latencies_ = prometheus::BuildHistogram()
                                    .Name("gradwire_call_duration_seconds")
                                    .Help("Time from a decoded request to its reply.")
                                    .Register(registry_);
};

}  // namespace

std::unique_ptr<Metrics> Metrics::Create(const Backend& backend) {
  return std::make_unique<PrometheusMetrics>(backend);
}

}  // namespace gradwire::server
