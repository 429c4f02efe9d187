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

// What the tenants' backends hold, added up.
struct TenantTotals {
  explicit TenantTotals(const Tenants& tenants) {
    for (const Backend* backend : tenants.All()) {
      const RequestLogUsage own = backend->requests.usage();
      requests.ids += own.ids;
      requests.size_bytes += own.size_bytes;
      requests.replays += own.replays;
      requests.reused_ids += own.reused_ids;
      requests.unknown_outcomes += own.unknown_outcomes;
      const HandleCounts own_counts = backend->handles.counts();
      for (size_t kind = 0; kind < counts.size(); ++kind) counts[kind] += own_counts[kind];
      running_calls += backend->running_calls;
      memory.push_back(Sample(backend->account->used_bytes, {{"tenant", backend->tenant}}));
    }
  }

  RequestLogUsage requests;
  HandleCounts counts = {};
  int64_t running_calls = 0;
  std::vector<prometheus::ClientMetric> memory;  // Each tenant's own.
};

// Figures that the server keeps anyway, so that calls pay nothing for them.
std::vector<prometheus::MetricFamily> CollectFrom(const Tenants& tenants) {
  const Device& device = tenants.engine().device();
  const MemoryUsage memory = device.memory_usage();
  const CacheUsage cache = tenants.engine().cache_usage();
  const auto [requests, counts, running_calls, tenant_memory] = TenantTotals(tenants);
  std::vector<prometheus::ClientMetric> handles;
  handles.reserve(counts.size());
  for (size_t kind = 0; kind < counts.size(); ++kind) {
    handles.push_back(Sample(counts[kind], {{"kind", std::string(kKindNames[kind])}}));
  }
  std::vector<prometheus::MetricFamily> families = {
      {"gradwire_server_info",
       "Always 1. The labels describe the server.",
       MetricType::Gauge,
       {Sample(1, {{"version", kVersion}, {"device", device.name()}})}},
      {"gradwire_device_memory_used_bytes",
       "Device memory in live tensors and running calls.",
       MetricType::Gauge,
       {Sample(memory.used_bytes)}},
      {"gradwire_device_memory_reserved_bytes",
       "Device memory in use or kept for reuse.",
       MetricType::Gauge,
       {Sample(memory.reserved_bytes)}},
      {"gradwire_device_allocations_total",
       "Blocks of memory taken from the system or the driver. Warm calls take none.",
       MetricType::Counter,
       {Sample(memory.system_allocations)}},
      {"gradwire_device_memory_limit_bytes",
       "The most device memory that may be reserved.",
       MetricType::Gauge,
       {Sample(memory.limit_bytes)}},
      {"gradwire_tenant_memory_used_bytes",
       "Device memory in a tenant's tensors and running calls.", MetricType::Gauge, tenant_memory},
      {"gradwire_tenant_memory_limit_bytes",
       "The most device memory of each tenant, or 0 for no limit of its own.",
       MetricType::Gauge,
       {Sample(tenants.options().memory_limit_bytes)}},
      {"gradwire_running_calls",
       "Calls and streams that are running or waiting.",
       MetricType::Gauge,
       {Sample(running_calls)}},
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
  if (const std::optional<double> utilization = device.utilization()) {
    families.push_back({"gradwire_gpu_utilization_ratio",
                        "The share of NVML's last sample period in which a kernel ran.",
                        MetricType::Gauge,
                        {{.gauge = {*utilization}}}});
  }
  return families;
}

class PrometheusMetrics final : public Metrics {
 public:
  explicit PrometheusMetrics(const Tenants& tenants) : tenants_(tenants) {}

  std::unique_ptr<CallRecorder> AddMethod(const std::string& name) override {
    return std::make_unique<MethodRecorder>(name, calls_, latencies_);
  }

  void RecordCost(const CallStats& stats) override {
    if (stats.compile_seconds > 0) compile_.Observe(stats.compile_seconds);
    if (stats.compute_seconds == 0) return;
    queue_.Observe(stats.queue_seconds);
    compute_.Observe(stats.compute_seconds);
    launches_.Increment(static_cast<double>(stats.launches));
    transfers_.Increment(static_cast<double>(stats.transfers));
  }

  void RecordCollective(const CollectiveCost& cost) override {
    meeting_.Observe(cost.meeting_seconds);
    if (cost.moving_seconds > 0) moving_.Observe(cost.moving_seconds);
    collective_bytes_.Increment(static_cast<double>(cost.size_bytes));
    if (cost.connected) connections_.Increment();
  }

  void RecordRefusal(Reason reason) override {
    if (reason == Reason::kStaleGradient) stale_.Increment();
    if (reason == Reason::kNonFiniteGradient) non_finite_.Increment();
  }

  void RecordBytes(size_t received, size_t sent) override {
    received_.Increment(static_cast<double>(received));
    sent_.Increment(static_cast<double>(sent));
  }

  std::string Page() const override {
    const prometheus::TextSerializer serializer;
    return serializer.Serialize(registry_.Collect()) + serializer.Serialize(CollectFrom(tenants_));
  }

 private:
  CounterFamily& Counters(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_);
  }
  HistogramFamily& Histograms(const std::string& name, const std::string& help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_);
  }
  prometheus::Histogram& Times(const std::string& name, const std::string& help) {
    return Histograms(name, help).Add({}, LatencyBuckets());
  }

  const Tenants& tenants_;
  prometheus::Registry registry_;
  CounterFamily& calls_ = Counters("gradwire_calls_total", "Finished calls.");
  HistogramFamily& latencies_ =
      Histograms("gradwire_call_duration_seconds", "Time from a decoded request to its reply.");
  prometheus::Histogram& queue_ =
      Times("gradwire_queue_seconds", "Time spent waiting for the device.");
  prometheus::Histogram& compile_ = Times("gradwire_compile_seconds", "Time spent making plans.");
  prometheus::Histogram& compute_ = Times("gradwire_compute_seconds", "Time spent on the device.");
  prometheus::Counter& launches_ =
      Counters("gradwire_launches_total", "Kernels and library calls.").Add({});
  prometheus::Counter& transfers_ =
      Counters("gradwire_transfers_total", "Copies between the host and a GPU.").Add({});
  CounterFamily& bytes_ = Counters("gradwire_moved_bytes_total", "Bytes of requests and replies.");
  prometheus::Counter& received_ = bytes_.Add({{"direction", "in"}});
  prometheus::Counter& sent_ = bytes_.Add({{"direction", "out"}});
  HistogramFamily& phases_ = Histograms(
      "gradwire_collective_seconds", "Time spent waiting for the other ranks, and moving tensors.");
  prometheus::Histogram& meeting_ = phases_.Add({{"phase", "meeting"}}, LatencyBuckets());
  prometheus::Histogram& moving_ = phases_.Add({{"phase", "moving"}}, LatencyBuckets());
  prometheus::Counter& collective_bytes_ =
      Counters("gradwire_collective_bytes_total", "Bytes of the tensors of finished collectives.")
          .Add({});
  prometheus::Counter& connections_ =
      Counters("gradwire_group_connections_total",
               "Times that the group formed, at first or after a failure.")
          .Add({});
  CounterFamily& refusals_ =
      Counters("gradwire_refused_gradients_total", "Gradients that were refused or skipped.");
  prometheus::Counter& stale_ = refusals_.Add({{"reason", "stale"}});
  prometheus::Counter& non_finite_ = refusals_.Add({{"reason", "non_finite"}});
};

}  // namespace

std::unique_ptr<Metrics> Metrics::Create(const Tenants& tenants) {
  return std::make_unique<PrometheusMetrics>(tenants);
}

}  // namespace gradwire::server
