#include "core/engine/jacobian_outline.h"

#include <utility>

#include "core/base/status.h"

namespace gradwire {
namespace {

absl::StatusOr<JacobianOutline::Detection> PrepareDetection(Engine& engine, const Call& call,
                                                            const JacobianFunction& function,
                                                            CallStats& stats) {
  GW_ASSIGN_OR_RETURN(
      auto detector,
      sparsity::Detector::Create(function.result, function.read_variables, function.column_count));
  JacobianOutline::Detection detection = {std::move(detector)};
  std::vector<Value> guides;
  for (const auto& [value, varies] : detection.detector.guides()) {
    guides.push_back(value);
    detection.varies |= varies;
  }
  if (guides.empty()) return detection;
  GW_ASSIGN_OR_RETURN(detection.guides,
                      engine.Load(function.unrolled.graph(), guides,
                                  engine.device().compile_options(), call.arithmetic, stats));
  return detection;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const JacobianOutline>> JacobianOutline::Get(
    Engine& engine, const BoundCall& bound, const JacobianRequest& request, CallStats& stats) {
  const bool detects = request.form != MatrixForm::kDense && !request.pattern;
  PlanKey key = JacobianFunction::Key(bound, request);
  key.Add(detects);
  const auto make = [&]() -> absl::StatusOr<std::shared_ptr<const JacobianOutline>> {
    GW_ASSIGN_OR_RETURN(JacobianFunction function, JacobianFunction::Create(bound, request));
    JacobianOutline outline = {key, std::move(function)};
    if (detects) {
      GW_ASSIGN_OR_RETURN(outline.detection,
                          PrepareDetection(engine, bound.call, outline.function, stats));
    }
    return std::make_shared<const JacobianOutline>(std::move(outline));
  };
  return engine.jacobian_outlines().Get(key.bytes(), stats, [&] { return CatchErrors(make); });
}

int64_t JacobianOutline::footprint_bytes() const {
  constexpr int64_t kBytesPerName = 256;
  const Graph& graph = function.unrolled.graph();
  int64_t size_bytes = std::ssize(key.bytes()) + graph.size() * int64_t{2 * sizeof(Node)} +
                       std::ssize(function.unrolled.names().sources) * kBytesPerName;
  for (const HostTensor& literal : graph.literals()) size_bytes += std::ssize(literal.bytes);
  if (detection && detection->guides != nullptr) size_bytes += detection->guides->footprint_bytes();
  return size_bytes;
}

}  // namespace gradwire
