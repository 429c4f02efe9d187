#include "core/engine/copies.h"

#include <memory>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {

absl::StatusOr<std::vector<Result>> RunCopies(Engine& engine, const PlanKey& key, BuildGraph build,
                                              absl::Span<const Argument> arguments,
                                              absl::Span<const Residence> residences,
                                              CallStats& stats) {
  const auto compile = [&]() -> absl::StatusOr<std::shared_ptr<Executable>> {
    Graph graph;
    const std::vector<Value> outputs = build(graph);
    CompileOptions options = engine.device().compile_options();
    options.batches_kernels = true;
    return engine.Load(graph, outputs, options, {}, stats);
  };
  GW_ASSIGN_OR_RETURN(const auto executable, engine.copy_plans().Get(key.bytes(), stats, [&] {
    return CatchErrors(compile);
  }));
  auto results = executable->Run(arguments, residences, stats);
  return results.ok() ? results : DeviceFailure(results.status());
}

}  // namespace gradwire
