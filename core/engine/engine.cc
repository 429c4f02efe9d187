#include "core/engine/engine.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/compiler/compile.h"
#include "core/engine/errors.h"

namespace gradwire {

Engine::Engine(std::unique_ptr<Device> device, int64_t cache_bytes)
    : device_(std::move(device)),
      graphs_(cache_bytes / 4),
      call_plans_(cache_bytes / 2),
      arithmetic_plans_(cache_bytes / 4) {}

absl::StatusOr<GraphRef> Engine::Parse(const std::string& text, CallStats& stats) {
  return graphs_.Get(text, stats, [&]() -> absl::StatusOr<GraphRef> {
    const auto program = Program::Parse(text);
    if (!program.ok()) return WithReason(program.status(), Reason::kInvalidGraph);
    const std::vector<std::string>& variables = (*program)->variables();
    if (variables.empty()) {
      return Failure(Reason::kInvalidGraph,
                     "the graph assigns no variable, so it has no output: write `loss = ...`");
    }
    return std::make_shared<const ParsedGraph>(ParsedGraph{
        .program = *program,
        .id = next_graph_id_++,
        .default_output = absl::c_linear_search(variables, "loss") ? "loss" : variables.back(),
        .text = text});
  });
}

absl::StatusOr<std::unique_ptr<Executable>> Engine::Load(const Graph& graph,
                                                         absl::Span<const Value> outputs,
                                                         const LoadOptions& options,
                                                         CallStats& stats) {
  GW_ASSIGN_OR_RETURN(Plan plan, Compile(graph, outputs, device_->compile_options()));
  auto executable = device_->Load(std::move(plan), options, stats);
  if (!executable.ok()) return WithReason(executable.status(), Reason::kOutOfMemory);
  return executable;
}

absl::StatusOr<std::vector<BufferRef>> Engine::RunArithmetic(const PlanKey& key,
                                                             BuildArithmetic build,
                                                             const HostNumbers& numbers,
                                                             absl::Span<const BufferRef> buffers,
                                                             CallStats& stats) {
  if (buffers.empty()) return std::vector<BufferRef>();
  const auto compile = [&]() -> absl::StatusOr<std::shared_ptr<const ArithmeticPlan>> {
    Graph graph;
    const NumberInputs inputs(graph, numbers.size());
    const std::vector<Value> outputs = build(graph, inputs);
    GW_ASSIGN_OR_RETURN(auto executable, Load(graph, outputs, {}, stats));
    return std::make_shared<const ArithmeticPlan>(
        ArithmeticPlan{std::move(executable), std::vector(outputs.size(), Residence::kDevice)});
  };
  GW_ASSIGN_OR_RETURN(const auto plan, arithmetic_plans_.Get(key.bytes(), stats,
                                                             [&] { return CatchErrors(compile); }));

  std::vector<Argument> arguments = {numbers.doubles(), numbers.floats()};
  arguments.insert(arguments.end(), buffers.begin(), buffers.end());
  auto results = plan->executable->Run(arguments, plan->residences, stats);
  if (!results.ok()) return DeviceFailure(results.status());

  std::vector<BufferRef> outputs;
  outputs.reserve(results->size());
  for (Result& result : *results) outputs.push_back(std::get<BufferRef>(std::move(result)));
  return outputs;
}

CacheUsage Engine::cache_usage() const {
  CacheUsage total;
  for (const CacheUsage& part : {graphs_.usage(), call_plans_.usage(), arithmetic_plans_.usage()}) {
    total.size_bytes += part.size_bytes;
    total.hits += part.hits;
    total.misses += part.misses;
  }
  return total;
}

}  // namespace gradwire
