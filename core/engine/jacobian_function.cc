#include "core/engine/jacobian_function.h"

#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/autodiff/forward.h"
#include "core/autodiff/marks.h"
#include "core/autodiff/reverse.h"
#include "core/autodiff/substitute.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

class VariableList {
 public:
  VariableList(const BoundCall& bound, const Scope& scope) : bound_(bound), scope_(scope) {}

  absl::Status operator()(absl::string_view name) {
    const auto found = scope_.tensors.find(name);
    if (found == scope_.tensors.end()) {
      return InvalidRequest("cannot differentiate by ", Quote(name),
                            ": the call binds no tensor of that name");
    }
    const TensorType& type = found->second;
    if (!IsFloat(type.dtype)) {
      return InvalidRequest("cannot differentiate by ", Quote(name), ": it is ",
                            DTypeName(type.dtype), ", and only float tensors have derivatives");
    }
    if (!seen_.emplace(name).second) return InvalidRequest("wrt has ", Quote(name), " twice");
    variables_.push_back({std::string(name), type});
    return absl::OkStatus();
  }

  absl::Status operator()(int index) {
    if (index < 0 || index >= Count(bound_.sets)) {
      return InvalidRequest("wrt names binding ", index, ", but the call has ", bound_.sets.size(),
                            ", counted from 0");
    }
    const auto& [parameters, prefix] = bound_.call.bindings[index];
    const Schema& schema = *parameters->schema();
    for (int i = 0; i < schema.size(); ++i) {
      if (!bound_.sets[index].state->trainable[i]) continue;
      GW_RETURN_IF_ERROR((*this)(absl::StrCat(prefix, prefix.empty() ? "" : ".", schema[i].name)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Schema::Entry>> Resolve(absl::Span<const JacobianRequest::Wrt> wrt) {
    for (const JacobianRequest::Wrt& each : wrt) GW_RETURN_IF_ERROR(std::visit(*this, each));
    for (int i = 0; wrt.empty() && i < Count(bound_.sets); ++i) GW_RETURN_IF_ERROR((*this)(i));
    if (!variables_.empty()) return std::move(variables_);
    return InvalidRequest(
        "nothing to differentiate by: bind trainable parameters, or name float tensors in wrt");
  }

 private:
  const BoundCall& bound_;
  const Scope& scope_;
  absl::flat_hash_set<std::string> seen_;
  std::vector<Schema::Entry> variables_;
};

absl::Status CheckOutput(const JacobianRequest& request, Value output) {
  if (!IsFloat(output.dtype())) {
    return InvalidRequest("cannot differentiate ", Quote(request.output), ": it is ",
                          DTypeName(output.dtype()), ", not a float tensor");
  }
  if (!request.is_hessian || output.element_count() == 1) return absl::OkStatus();
  return InvalidRequest("a Hessian is of an output with one element, but ", Quote(request.output),
                        " has shape ", ShapeToString(output.shape()));
}

// A hook acts in reverse mode alone, so with it the matrix would depend on the mode chosen.
Value WithoutHooks(Value output) {
  Graph& graph = output.graph();
  const std::vector<bool> live = LiveNodes(graph, {output});
  Replacements plain;
  const auto value_of = [&](NodeId id) {
    return plain.contains(id) ? plain.at(id) : Value(&graph, id);
  };
  for (NodeId id = 0; id <= output.id(); ++id) {
    if (!live[id]) continue;
    const Value y(&graph, id);
    if (const std::optional<Value> passed = Unmarked(y)) {
      plain.emplace(id, value_of(passed->id()));
    } else if (absl::c_any_of(y.node().operands, [&](NodeId x) { return plain.contains(x); })) {
      plain.emplace(id, WithOperands(y, value_of));
    }
  }
  return value_of(output.id());
}

Value AsVector(Value x, DType dtype) { return Reshape(Cast(x, dtype), {x.element_count()}); }

}  // namespace

absl::StatusOr<JacobianFunction> JacobianFunction::Create(const BoundCall& bound,
                                                          const JacobianRequest& request) {
  Names outputs;
  for (const OutputRequest& output : bound.call.outputs) outputs.push_back(output.name);
  GW_RETURN_IF_ERROR(CheckOutputNames(outputs));
  std::vector<std::string> needed(outputs.begin(), outputs.end());
  if (!absl::c_linear_search(outputs, request.output)) needed.emplace_back(request.output);

  GW_ASSIGN_OR_RETURN(CallScope names, ResolveNames(bound));
  GW_ASSIGN_OR_RETURN(auto variables, VariableList(bound, names.scope).Resolve(request.wrt));
  GW_ASSIGN_OR_RETURN(auto unrolled, UnrolledCall::Create(bound.call, std::move(names), needed));
  const Value output = unrolled.variable(request.output);
  GW_RETURN_IF_ERROR(CheckOutput(request, output));

  JacobianFunction function = {std::move(unrolled), std::move(variables)};
  absl::flat_hash_map<absl::string_view, Value> inputs;
  for (const auto& [name, value] : function.unrolled.trace().inputs) inputs[name] = value;
  DType dtype = ComputeType(output.dtype());
  for (const auto& [name, type] : function.variables) {
    if (const auto read = inputs.find(name); read != inputs.end()) {
      function.read_variables.push_back({read->second, function.column_count});
    }
    function.column_count += type.element_count();
    if (type.dtype == DType::kFloat64) dtype = type.dtype;
  }
  function.result = AsVector(WithoutHooks(output), dtype);
  if (request.is_hessian) function.result = function.RowTimes(FullLike(function.result, 1));
  return function;
}

PlanKey JacobianFunction::Key(const BoundCall& bound, const JacobianRequest& request) {
  PlanKey key = bound.Key();
  key.Add(request.output, request.is_hessian, request.wrt.size());
  for (const JacobianRequest::Wrt& each : request.wrt) {
    std::visit([&](auto value) { key.Add(each.index(), value); }, each);
  }
  for (const BoundCall::Set& set : bound.sets) {
    for (const bool trainable : set.state->trainable) key.Add(trainable);
  }
  return key;
}

Value JacobianFunction::TimesColumn(Value tangent) const {
  std::vector<Seed> seeds;
  for (const auto& [value, first_column] : read_variables) {
    const Value own = Slice(tangent, {{first_column}, {1}}, {value.element_count()});
    seeds.push_back({value, Cast(Reshape(own, value.shape()), ComputeType(value.dtype()))});
  }
  return Tangents({result}, seeds)[0].value_or(FullLike(result, 0));
}

Value JacobianFunction::RowTimes(Value cotangent) const {
  std::vector<Value> by;
  by.reserve(read_variables.size());
  for (const sparsity::Variable& variable : read_variables) by.push_back(variable.value);
  const std::vector<std::optional<Value>> gradients = Gradients(result, cotangent, by);
  std::vector<Value> pieces;
  std::vector<Window> windows;
  for (int i = 0; i < Count(by); ++i) {
    if (!gradients[i]) continue;
    pieces.push_back(AsVector(*gradients[i], result.dtype()));
    windows.push_back({{read_variables[i].first_column}, {1}});
  }
  if (pieces.empty()) return Full(result.graph(), {result.dtype(), {column_count}}, 0.0);
  if (pieces.size() == 1 && pieces[0].element_count() == column_count) return pieces[0];
  return Assemble({column_count}, pieces, std::move(windows));
}

}  // namespace gradwire
