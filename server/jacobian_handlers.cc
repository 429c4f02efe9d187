#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/jacobian.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

absl::StatusOr<MatrixForm> DecodeForm(v1::MatrixFormat format) {
  switch (format) {
    case v1::MATRIX_FORMAT_UNSPECIFIED:
    case v1::MATRIX_FORMAT_DENSE: return MatrixForm::kDense;
    case v1::MATRIX_FORMAT_CSR: return MatrixForm::kCsr;
    case v1::MATRIX_FORMAT_CSC: return MatrixForm::kCsc;
    default: return InvalidRequest("unknown matrix format ", static_cast<int>(format));
  }
}

absl::StatusOr<JacobianRequest::Wrt> DecodeWrt(const v1::JacobianWrt& wrt) {
  if (wrt.has_name()) return JacobianRequest::Wrt(absl::string_view(wrt.name()));
  if (wrt.has_binding()) return JacobianRequest::Wrt(wrt.binding());
  return InvalidRequest("each of wrt needs a name or a binding");
}

absl::Status DecodeSparsity(const v1::ComputeJacobianRequest& request, TensorDecoder& decoder,
                            JacobianRequest& decoded) {
  if (request.has_pattern()) {
    const v1::SparsityPattern& pattern = request.pattern();
    GW_ASSIGN_OR_RETURN(const auto offsets, decoder.Decode(pattern.offsets(), "offsets"));
    GW_ASSIGN_OR_RETURN(const auto indices, decoder.Decode(pattern.indices(), "indices"));
    decoded.pattern = {pattern.row_count(), pattern.column_count(), offsets, indices};
  }
  if (request.has_column_colors()) {
    GW_ASSIGN_OR_RETURN(const auto colors, decoder.Decode(request.column_colors(), "colors"));
    decoded.coloring = {sparsity::Side::kColumns, colors};
  } else if (request.has_row_colors()) {
    GW_ASSIGN_OR_RETURN(const auto colors, decoder.Decode(request.row_colors(), "colors"));
    decoded.coloring = {sparsity::Side::kRows, colors};
  }
  return absl::OkStatus();
}

absl::StatusOr<JacobianRequest> Decode(const v1::ComputeJacobianRequest& request,
                                       const ParsedGraph& graph, CallContext& context) {
  JacobianRequest decoded = {
      .output = request.output().empty() ? graph.default_output : request.output(),
      .is_hessian = request.hessian(),
      .known_pattern_id = request.known_pattern_id(),
      .chunk_size = request.chunk_size()};
  for (const v1::JacobianWrt& wrt : request.wrt()) {
    GW_ASSIGN_OR_RETURN(decoded.wrt.emplace_back(), DecodeWrt(wrt));
  }
  GW_ASSIGN_OR_RETURN(decoded.form, DecodeForm(request.matrix_format()));
  GW_RETURN_IF_ERROR(DecodeSparsity(request, context.decoder(), decoded));
  GW_ASSIGN_OR_RETURN(decoded.destination,
                      DecodeDestination(request.destination(), Destination::kFetch));
  if (request.has_into()) {
    GW_ASSIGN_OR_RETURN(const auto set, context.Find<ParametersRef>(request.into().parameters()));
    decoded.into = {set, request.into().name()};
  }
  return decoded;
}

void EncodeFacts(const JacobianResult& result, v1::ComputeJacobianResponse& reply) {
  reply.set_row_count(result.row_count);
  reply.set_column_count(result.column_count);
  int64_t column = 0;
  for (const auto& [name, type] : result.variables) {
    v1::ColumnRange& range = *reply.add_columns();
    range.set_name(name);
    range.set_start(column);
    column += type.element_count();
    range.set_stop(column);
  }
  reply.set_pattern_id(result.pattern_id);
  reply.set_color_count(result.color_count);
  reply.set_reverse_mode(result.side == sparsity::Side::kRows);
  reply.set_pass_count(result.pass_count);
  reply.mutable_versions()->Add(result.call.versions.begin(), result.call.versions.end());
  if (result.call.seed) reply.set_seed(*result.call.seed);
}

}  // namespace

absl::Status Handle(const v1::ComputeJacobianRequest& request, v1::ComputeJacobianResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  GW_ASSIGN_OR_RETURN(Call call, DecodeComputation(request.computation(), context));
  if (call.checks_finite) return InvalidRequest("a Jacobian cannot go with check_finite");
  GW_ASSIGN_OR_RETURN(call.outputs, DecodeOutputs(request.outputs()));
  call.budget = encoder.budget();
  GW_ASSIGN_OR_RETURN(const JacobianRequest decoded, Decode(request, *call.graph, context));

  GW_ASSIGN_OR_RETURN(JacobianResult result,
                      ComputeJacobian(context.engine(), call, decoded, context.transaction()));
  EncodeFacts(result, reply);
  GW_RETURN_IF_ERROR(
      EncodeDelivered(std::move(result.matrix), encoder, *reply.mutable_matrix(), context));
  return EncodeDelivered(std::move(result.call.outputs), encoder, *reply.mutable_outputs(),
                         context);
}

}  // namespace gradwire::server
