#include "core/engine/flat_vector.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/copies.h"
#include "core/engine/errors.h"
#include "core/engine/fetch.h"
#include "core/engine/plan_key.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

constexpr absl::string_view kVectorName = "vector";

// Which entries a vector holds.
struct FlatOrder {
  static absl::StatusOr<FlatOrder> Of(const Schema& schema, const Names& names) {
    FlatOrder order = {.type = {DType::kFloat32, {0}}};
    GW_ASSIGN_OR_RETURN(order.positions, schema.SelectFloats(names));
    absl::c_sort(order.positions);
    for (const int position : order.positions) {
      const TensorType& type = schema[position].type;
      order.type.shape[0] += type.element_count();
      if (type.dtype == DType::kFloat64) order.type.dtype = type.dtype;
    }
    return order;
  }

  std::vector<int> positions;
  TensorType type;
};

Value Concatenate(Graph& graph, absl::Span<const ExportedTensor> entries, const TensorType& type) {
  std::vector<Value> pieces;
  std::vector<Window> windows;
  int64_t start = 0;
  for (const ExportedTensor& each : entries) {
    const int64_t count = each.type.element_count();
    if (each.entry.is_present()) {
      pieces.push_back(Cast(graph.AddInput({each.type.dtype, {count}}), type.dtype));
      windows.push_back({{start}, {1}});
    }
    start += count;
  }
  return pieces.empty() ? Full(graph, type, 0.0) : Assemble(type.shape, pieces, std::move(windows));
}

// The vector's pieces by position, and null for those that it doesn't hold.
absl::StatusOr<std::vector<BufferRef>> Cut(Engine& engine, const Schema& schema, const Names& names,
                                           const FlatVector& vector, bool as_gradients,
                                           CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const FlatOrder order, FlatOrder::Of(schema, names));
  if (!IsFloat(vector.type.dtype) || vector.type.shape != order.type.shape) {
    return InvalidRequest("the vector must be a float tensor of shape ",
                          ShapeToString(order.type.shape), ", but is ", vector.type.ToString());
  }
  PlanKey key;
  key.Add("unflatten", vector.type);
  std::vector<TensorType> types;
  for (const int position : order.positions) {
    const TensorType& type = schema[position].type;
    key.Add(types.emplace_back(as_gradients ? GradientType(type) : type));
  }
  const auto build = [&](Graph& graph) {
    const Value whole = graph.AddInput(vector.type);
    std::vector<Value> pieces;
    int64_t start = 0;
    for (const TensorType& type : types) {
      pieces.push_back(Cast(Slice(whole, {{start}, {1}}, {type.element_count()}), type.dtype));
      start += type.element_count();
    }
    return pieces;
  };
  GW_ASSIGN_OR_RETURN(auto pieces, RunCopies(engine, key, build, {vector.values},
                                             std::vector(types.size(), Residence::kDevice), stats));
  std::vector<BufferRef> buffers(schema.size());
  for (int i = 0; i < Count(pieces); ++i) {
    buffers[order.positions[i]] = std::get<BufferRef>(std::move(pieces[i]));
  }
  return buffers;
}

}  // namespace

absl::StatusOr<Delivered> Flatten(Engine& engine, const SetSnapshot& set, const Names& names,
                                  Destination destination, ReplyBudget budget, CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const FlatOrder order, FlatOrder::Of(*set.schema, names));
  const bool fetches = destination == Destination::kFetch;
  if (fetches) budget.Spend(kVectorName, order.type);
  GW_RETURN_IF_ERROR(budget.Check());
  GW_ASSIGN_OR_RETURN(const std::vector<ExportedTensor> entries,
                      Export(engine, set, order.positions, SparseForm::kWhole, stats));

  PlanKey key;
  key.Add("flatten");
  std::vector<Argument> arguments;
  for (const ExportedTensor& each : entries) {
    key.Add(each.type, each.entry.is_present());
    if (each.entry.is_present()) arguments.emplace_back(each.entry.values);
  }
  const auto build = [&](Graph& graph) {
    return std::vector{Concatenate(graph, entries, order.type)};
  };
  GW_ASSIGN_OR_RETURN(auto results,
                      RunCopies(engine, key, build, arguments,
                                {fetches ? Residence::kHost : Residence::kDevice}, stats));
  Delivered delivered;
  if (fetches) {
    delivered.fetched.push_back(
        {std::string(kVectorName),
         HostTensor{order.type, std::get<std::string>(std::move(results[0]))}});
  } else if (destination == Destination::kKeep) {
    delivered.kept.push_back(
        {std::string(kVectorName), order.type, std::get<BufferRef>(results[0])});
  }
  return delivered;
}

absl::StatusOr<GradientsRef> UnflattenGradients(Engine& engine, const ParametersRef& parameters,
                                                const Names& names, const FlatVector& vector,
                                                CallStats& stats) {
  GW_ASSIGN_OR_RETURN(auto buffers, Cut(engine, *parameters->schema(), names, vector,
                                        /*as_gradients=*/true, stats));
  GradientState state = {.contributions =
                             Contributions::OfOneGradient(1, parameters->Snapshot()->version)};
  for (BufferRef& buffer : buffers) state.entries.push_back({std::move(buffer)});
  return std::make_shared<GradientSet>(parameters, std::move(state));
}

absl::StatusOr<int64_t> UnflattenParameters(Engine& engine, const ParametersRef& parameters,
                                            const Names& names, const FlatVector& vector,
                                            Transaction& transaction) {
  GW_ASSIGN_OR_RETURN(auto buffers, Cut(engine, *parameters->schema(), names, vector,
                                        /*as_gradients=*/false, transaction.stats()));
  transaction.Lock({parameters});
  ParameterState state = *parameters->Snapshot();
  for (int i = 0; i < Count(buffers); ++i) {
    if (buffers[i] != nullptr) state.buffers[i] = std::move(buffers[i]);
  }
  ++state.version;
  return transaction.Stage(*parameters, std::move(state))->version;
}

}  // namespace gradwire
