#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/explain.h"
#include "core/engine/gradient_check.h"
#include "server/compute_requests.h"
#include "server/handlers.h"

namespace gradwire::server {
namespace {

absl::StatusOr<Call> DecodeExplained(const v1::ExplainRequest& request, CallContext& context) {
  context.decoder().AllowMissingElements();
  if (request.has_evaluate()) return DecodeCall(request.evaluate(), context);
  if (request.has_compute_gradient()) return DecodeCall(request.compute_gradient(), context);
  return InvalidRequest("nothing to explain: give evaluate or compute_gradient");
}

}  // namespace

absl::Status Handle(const v1::ExplainRequest& request, v1::ExplainResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const Call call, DecodeExplained(request, context));
  GW_ASSIGN_OR_RETURN(Explanation explanation, Explain(context.engine(), call));
  reply.set_step_count(explanation.step_count);
  reply.set_peak_bytes(explanation.peak_bytes);
  reply.set_temporary_bytes(explanation.temporary_bytes);
  reply.set_text(std::move(explanation.outline.text));
  reply.set_dot(std::move(explanation.outline.dot));
  for (const auto& [title, operations] : explanation.outline.steps) {
    v1::PlanStep& step = *reply.add_steps();
    step.set_title(title);
    step.mutable_operations()->insert(operations.begin(), operations.end());
  }
  return absl::OkStatus();
}

absl::Status Handle(const v1::CheckGradientRequest& request, v1::CheckGradientResponse& reply,
                    CallContext& context) {
  if (!request.has_compute_gradient()) {
    return InvalidRequest("nothing to check: give compute_gradient");
  }
  GW_ASSIGN_OR_RETURN(Call call, DecodeCall(request.compute_gradient(), context));
  CheckOptions options;
  if (request.step() != 0) options.step = request.step();
  if (request.has_tolerance()) options.tolerance = request.tolerance();

  const auto check_wanted = [&] { return context.CheckWanted(); };
  GW_ASSIGN_OR_RETURN(
      const GradientCheck check,
      CheckGradients(context.engine(), std::move(call), options, check_wanted, context.stats()));
  reply.set_passed(
      absl::c_all_of(check.tensors, [](const TensorCheck& each) { return each.passed; }));
  if (check.seed) reply.set_seed(*check.seed);
  for (const auto& [name, error, uncertainty, passed] : check.tensors) {
    v1::TensorCheck& tensor = *reply.add_tensors();
    tensor.set_name(name);
    tensor.set_error(error);
    tensor.set_uncertainty(uncertainty);
    tensor.set_passed(passed);
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server
