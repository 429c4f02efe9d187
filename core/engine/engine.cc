#include "core/engine/engine.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/job.h"
#include "core/base/status.h"
#include "core/compiler/compile.h"
#include "core/engine/errors.h"
#include "core/language/prelude.h"

namespace gradwire {
namespace {

std::string DefaultOutput(const std::vector<std::string>& variables) {
  if (variables.empty()) return "";
  return absl::c_linear_search(variables, "loss") ? "loss" : variables.back();
}

}  // namespace

Engine::Engine(std::unique_ptr<Device> device, int64_t cache_bytes)
    : device_(std::move(device)),
      graphs_(cache_bytes / 4),
      call_plans_(cache_bytes * 3 / 8),
      table_plans_(cache_bytes * 3 / 16),
      copy_plans_(cache_bytes / 16),
      jacobian_outlines_(cache_bytes / 16),
      jacobian_plans_(cache_bytes / 16),
      compressions_(cache_bytes * 2) {}

absl::StatusOr<GraphRef> Engine::Parse(const std::string& text, CallStats& stats) {
  GW_ASSIGN_OR_RETURN(GraphRef graph, ParseExpression(text, stats));
  if (!graph->default_output.empty()) return graph;
  return Failure(Reason::kInvalidGraph,
                 "the graph assigns no variable, so it has no output: write `loss = ...`");
}

absl::StatusOr<GraphRef> Engine::ParseExpression(const std::string& text, CallStats& stats) {
  return graphs_.Get(text, stats, [&] { return ParseAfter(nullptr, text); });
}

absl::StatusOr<GraphRef> Engine::ParseAfter(std::shared_ptr<const language::Prelude> model,
                                            const std::string& text,
                                            std::shared_ptr<const onnx::ModelSource> source) {
  int64_t model_bytes = model != nullptr ? model->footprint_bytes() : 0;
  if (source != nullptr) model_bytes *= 2;  // It has the same constants again.
  const auto program = Program::Parse(text, std::move(model));
  if (!program.ok()) return WithReason(program.status(), Reason::kInvalidGraph);
  return std::make_shared<const ParsedGraph>(
      ParsedGraph{.program = *program,
                  .id = next_graph_id_++,
                  .default_output = DefaultOutput((*program)->variables()),
                  .text = text,
                  .model_source = std::move(source),
                  .model_bytes = model_bytes});
}

absl::StatusOr<std::unique_ptr<Executable>> Engine::Load(const Graph& graph,
                                                         absl::Span<const Value> outputs,
                                                         const CompileOptions& compile_options,
                                                         const LoadOptions& load_options,
                                                         CallStats& stats) {
  GW_ASSIGN_OR_RETURN(Plan plan, Compile(graph, outputs, compile_options));
  const JobScope of_no_tenant(nullptr);  // A plan's literals belong to the shared cache.
  auto executable = device_->Load(std::move(plan), load_options, stats);
  if (!executable.ok()) return WithReason(executable.status(), Reason::kOutOfMemory);
  return executable;
}

CacheUsage Engine::cache_usage() const {
  CacheUsage total;
  for (const CacheUsage& part :
       {graphs_.usage(), call_plans_.usage(), table_plans_.usage(), copy_plans_.usage(),
        jacobian_outlines_.usage(), jacobian_plans_.usage(), compressions_.usage()}) {
    total.size_bytes += part.size_bytes;
    total.hits += part.hits;
    total.misses += part.misses;
  }
  return total;
}

}  // namespace gradwire
