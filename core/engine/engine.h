#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/device/device.h"
#include "core/engine/shared_cache.h"
#include "core/language/program.h"

namespace gradwire {

namespace onnx {
struct ModelSource;
}

// A parsed text, which may follow a model. Immutable.
struct ParsedGraph {
  std::shared_ptr<const Program> program;
  int64_t id = 0;              // Stands for the text in plans' keys. Never reused.
  std::string default_output;  // `loss`, or else the last variable.
  std::string text;
  std::shared_ptr<const onnx::ModelSource> model_source;  // Only of a model that is to be saved.
  int64_t model_bytes = 0;                                // Of the model and its source.

  // A syntax tree is some tens of times the size of its text.
  int64_t footprint_bytes() const { return 1024 + 64 * std::ssize(text) + model_bytes; }
};

using GraphRef = std::shared_ptr<const ParsedGraph>;

struct CallPlan;
struct Compression;
struct JacobianOutline;
struct JacobianPlan;
struct TablePlan;

// A device, with the plans that were compiled for it. It must outlive every set that holds its
// buffers. Thread-safe. The operations are in compute.h, algebra.h and their neighbours.
class Engine {
 public:
  static constexpr int64_t kDefaultCacheBytes = int64_t{512} << 20;

  explicit Engine(std::unique_ptr<Device> device, int64_t cache_bytes = kDefaultCacheBytes);

  Device& device() const { return *device_; }

  // Equal texts share one result while it is cached, and so share their plans.
  absl::StatusOr<GraphRef> Parse(const std::string& text, CallStats& stats);
  // The same for an expression of sets, which need not assign anything.
  absl::StatusOr<GraphRef> ParseExpression(const std::string& text, CallStats& stats);

  // A model with a text after it, which may be empty. It is not cached.
  absl::StatusOr<GraphRef> ParseAfter(std::shared_ptr<const language::Prelude> model,
                                      const std::string& text,
                                      std::shared_ptr<const onnx::ModelSource> source = nullptr);

  // Compiles and loads, without caching.
  absl::StatusOr<std::unique_ptr<Executable>> Load(const Graph& graph,
                                                   absl::Span<const Value> outputs,
                                                   const CompileOptions& compile_options,
                                                   const LoadOptions& load_options,
                                                   CallStats& stats);

  SharedCache<const CallPlan>& call_plans() { return call_plans_; }
  SharedCache<const TablePlan>& table_plans() { return table_plans_; }
  SharedCache<Executable>& copy_plans() { return copy_plans_; }
  SharedCache<const JacobianOutline>& jacobian_outlines() { return jacobian_outlines_; }
  SharedCache<const JacobianPlan>& jacobian_plans() { return jacobian_plans_; }
  SharedCache<const Compression>& compressions() { return compressions_; }
  // Of texts, plans and patterns together.
  CacheUsage cache_usage() const;

 private:
  const std::unique_ptr<Device> device_;
  std::atomic<int64_t> next_graph_id_ = 0;
  SharedCache<const ParsedGraph> graphs_;
  SharedCache<const CallPlan> call_plans_;
  SharedCache<const TablePlan> table_plans_;
  SharedCache<Executable> copy_plans_;
  SharedCache<const JacobianOutline> jacobian_outlines_;
  SharedCache<const JacobianPlan> jacobian_plans_;
  SharedCache<const Compression> compressions_;  // These have a budget of their own.
};

}  // namespace gradwire
