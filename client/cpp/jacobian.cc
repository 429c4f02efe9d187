#include "gradwire/jacobian.h"

#include <utility>
#include <variant>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/transfer.h"
#include "client/cpp/wire.h"
#include "gradwire/graph.h"
#include "gradwire/v1/jacobian.pb.h"

namespace gradwire::client {
namespace {

using Request = v1::ComputeJacobianRequest;
using Response = v1::ComputeJacobianResponse;

absl::Status EncodeWrt(const Bindings& params, const Names& wrt, Request& request) {
  for (const std::string& name : wrt) request.add_wrt()->set_name(name);
  if (!wrt.empty()) return absl::OkStatus();
  int set_count = 0;
  for (const Binding& binding : params.list) {
    const auto* tensor = std::get_if<Tensor>(&binding.value);
    if (tensor == nullptr) {
      request.add_wrt()->set_binding(set_count++);
    } else if (tensor->dtype() >= Dtype::kFloat16) {
      request.add_wrt()->set_name(binding.name);
    }
  }
  if (!request.wrt().empty()) return absl::OkStatus();
  return InvalidRequest("nothing to differentiate by: give float tensors in `params`, or `wrt`");
}

void EncodeOptions(const JacobianOptions& options, Request& request) {
  request.set_output(options.output);
  request.set_matrix_format(static_cast<v1::MatrixFormat>(options.format));
  if (const auto& pattern = options.pattern) {
    v1::SparsityPattern& message = *request.mutable_pattern();
    message.set_row_count(pattern->row_count);
    message.set_column_count(pattern->column_count);
    Encode(pattern->offsets, *message.mutable_offsets());
    Encode(pattern->indices, *message.mutable_indices());
  }
  if (const auto& colors = options.colors) {
    Encode(colors->labels,
           colors->of_rows ? *request.mutable_row_colors() : *request.mutable_column_colors());
  }
  if (options.known_pattern) request.set_known_pattern_id(options.known_pattern->id);
  if (options.into) {
    request.mutable_into()->set_parameters(options.into->parameters.id());
    request.mutable_into()->set_name(options.into->name);
  }
  request.set_chunk_size(options.chunk_size);
  for (const std::string& name : options.outputs) request.add_outputs()->set_name(name);
  v1::Computation& computation = *request.mutable_computation();
  Encode(options.constants, computation);
  if (options.seed) computation.set_seed(*options.seed);
  computation.set_deterministic(options.deterministic);
  SetRequestId(options.request_id, request);
}

// Results that don't fit in a message, which the server says before it does anything, are kept. A
// repeat under the caller's request id must be the same message, so that takes them whole.
absl::StatusOr<Response> Send(Connection& connection, Request request,
                              const JacobianOptions& options) {
  if (!options.request_id.empty()) return connection.Call<Response>(std::move(request));
  request.mutable_format()->set_max_bytes(kMessageBytes);
  auto response =
      connection.Call<Response>(request, options.into ? Effect::kChanges : Effect::kReads);
  if (ReasonOf(response.status()) != ErrorReason::kReplyTooLarge) return response;
  request.clear_format();
  request.set_destination(v1::DESTINATION_KEEP);
  for (v1::Output& output : *request.mutable_outputs())
    output.set_destination(v1::DESTINATION_KEEP);
  return connection.Call<Response>(std::move(request));
}

absl::StatusOr<TensorMap> Take(Connection& connection, v1::Outputs& outputs) {
  if (outputs.kept().empty()) return TakeTensors(*outputs.mutable_tensors());
  return Parameters(Reference::To(connection, outputs.kept())).Fetch();
}

absl::StatusOr<JacobianResult> TakeResult(Connection& connection, Response& response,
                                          const JacobianOptions& options) {
  // Both are taken before either can fail the call, so that both kept sets get released.
  const absl::StatusOr<TensorMap> matrix = Take(connection, *response.mutable_matrix());
  ASSIGN_OR_RETURN(TensorMap outputs, Take(connection, *response.mutable_outputs()));
  RETURN_IF_ERROR(matrix.status());
  JacobianResult result = {.color_count = response.color_count(),
                           .reverse_mode = response.reverse_mode(),
                           .pass_count = response.pass_count(),
                           .outputs = std::move(outputs),
                           .versions = {response.versions().begin(), response.versions().end()},
                           .stats = Decode(response.stats())};
  if (matrix->contains("values")) result.values = matrix->at("values");
  if (matrix->contains("offsets") && matrix->contains("indices")) {
    result.pattern = {response.row_count(), response.column_count(), matrix->at("offsets"),
                      matrix->at("indices"), response.pattern_id()};
  } else if (!response.pattern_id().empty()) {
    result.pattern = options.known_pattern;
  }
  for (const v1::ColumnRange& range : response.columns()) {
    result.columns.push_back({range.name(), range.start(), range.stop()});
  }
  if (response.has_seed()) result.seed = response.seed();
  return result;
}

absl::StatusOr<JacobianResult> ComputeJacobian(const Graph& graph, bool hessian,
                                               const Bindings& params, const Bindings& inputs,
                                               const JacobianOptions& options) {
  Connection& connection = ConnectionOf(graph);
  Request request;
  request.set_hessian(hessian);
  RETURN_IF_ERROR(EncodeWrt(params, options.wrt, request));
  EncodeOptions(options, request);

  Bindings all = params;
  all.list.insert(all.list.end(), inputs.list.begin(), inputs.list.end());
  std::optional<Parameters> sent_ahead;
  if (options.request_id.empty() && NeedsSendingAhead(all)) {
    ASSIGN_OR_RETURN(sent_ahead, SendAhead(connection, all));
    if (sent_ahead) all.list.emplace_back(*sent_ahead);
  }
  request.mutable_computation()->set_graph(graph.id());
  Encode(all, *request.mutable_computation());

  ASSIGN_OR_RETURN(Response response, Send(connection, std::move(request), options));
  if (sent_ahead) response.mutable_versions()->RemoveLast();
  return TakeResult(connection, response, options);
}

}  // namespace

absl::StatusOr<JacobianResult> Graph::Jacobian(const Bindings& params, const Bindings& inputs,
                                               const JacobianOptions& options) const {
  return ComputeJacobian(*this, /*hessian=*/false, params, inputs, options);
}

absl::StatusOr<JacobianResult> Graph::Hessian(const Bindings& params, const Bindings& inputs,
                                              const JacobianOptions& options) const {
  return ComputeJacobian(*this, /*hessian=*/true, params, inputs, options);
}

}  // namespace gradwire::client
