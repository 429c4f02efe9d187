#include "core/engine/self_check.h"

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/engine/compute.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

constexpr absl::string_view kGraph =
    "rows = table[arange(37) * 5 % 11]\n"
    "loss = cross_entropy(tanh(rows @ w + b), arange(37) % 67)";

HostTensor Waves(Shape shape) {
  TensorType type = {DType::kFloat32, std::move(shape)};
  std::vector<double> values(type.element_count());
  for (int i = 0; i < Count(values); ++i) values[i] = 0.5 * std::sin(1.7 * i + Count(values));
  return HostTensor::FromDoubles(std::move(type), values);
}

// The loss, then the gradients.
absl::StatusOr<std::vector<FetchedTensor>> RunClassifier(Engine& engine) {
  const std::vector<std::pair<std::string, HostTensor>> tensors = {
      {"table", Waves({11, 19})}, {"w", Waves({19, 67})}, {"b", Waves({67})}};
  Transaction transaction;
  Call call = {.outputs = {{.name = "loss"}}, .backward = BackwardPass{.output = "loss"}};
  GW_ASSIGN_OR_RETURN(call.graph, engine.Parse(std::string(kGraph), transaction.stats()));
  for (const auto& [name, tensor] : tensors) {
    call.inputs.push_back({.name = name, .tensor = {tensor.type, tensor.bytes}});
    call.backward->inputs.push_back({.name = name});
  }
  GW_ASSIGN_OR_RETURN(CallResult result, Compute(engine, call, transaction));
  std::vector<FetchedTensor> results = std::move(result.outputs.fetched);
  for (FetchedTensor& gradient : result.input_gradients.fetched) {
    results.push_back(std::move(gradient));
  }
  return results;
}

absl::Status Compare(const FetchedTensor& found, const FetchedTensor& expected) {
  constexpr double kAbsoluteTolerance = 1e-6;
  constexpr double kRelativeTolerance = 1e-3;
  const std::vector<double> values = found.tensor->ToDoubles();
  const std::vector<double> truths = expected.tensor->ToDoubles();
  for (int i = 0; i < Count(values); ++i) {
    const double allowed = kAbsoluteTolerance + kRelativeTolerance * std::abs(truths[i]);
    if (std::abs(values[i] - truths[i]) <= allowed) continue;  // False for NaN.
    return Failure(Reason::kServerFault, "element ", i, " of the result for ", found.name, " is ",
                   values[i], ", and should be ", truths[i]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SelfCheck(Engine& checked, Engine& trusted) {
  GW_ASSIGN_OR_RETURN(const std::vector<FetchedTensor> found, RunClassifier(checked));
  GW_ASSIGN_OR_RETURN(const std::vector<FetchedTensor> expected, RunClassifier(trusted));
  for (int i = 0; i < Count(found); ++i) GW_RETURN_IF_ERROR(Compare(found[i], expected[i]));
  return absl::OkStatus();
}

}  // namespace gradwire
