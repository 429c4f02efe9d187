#include "bench/loaded_workload.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"

namespace gradwire::bench {
namespace {

using Cost = absl::StatusOr<std::optional<client::Stats>>;
using Answer = absl::StatusOr<client::GradientMap>;

absl::StatusOr<client::NamedTensors> ReadTensors(const nlohmann::json& files) {
  constexpr std::array kDtypes = {client::Dtype::kFloat32, client::Dtype::kInt64};
  client::NamedTensors tensors;
  for (const nlohmann::json& file : files) {
    const std::string path = file.at("path");
    const std::string dtype_name = file.at("dtype");
    const auto* dtype = std::find_if(kDtypes.begin(), kDtypes.end(), [&](client::Dtype candidate) {
      return client::DtypeName(candidate) == dtype_name;
    });
    std::ostringstream bytes;
    if (dtype == kDtypes.end() || !(bytes << std::ifstream(path, std::ios::binary).rdbuf())) {
      return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, " as ", dtype_name));
    }
    tensors.emplace_back(file.at("name"),
                         client::Tensor(*dtype, file.at("shape"), std::move(bytes).str()));
  }
  return tensors;
}

template <typename Result>
Cost CostOf(const absl::StatusOr<Result>& result) {
  if (!result.ok()) return result.status();
  return result->stats;
}

v1::Step GradientStep(const client::Graph& graph, const client::Parameters& params,
                      const client::Parameters& inputs) {
  v1::Step step;
  v1::ComputeGradientRequest& call = *step.mutable_compute_gradient();
  call.mutable_computation()->set_graph(graph.id());
  call.mutable_computation()->add_parameters()->set_parameters(params.id());
  call.mutable_computation()->add_parameters()->set_parameters(inputs.id());
  call.add_targets()->set_parameters(params.id());
  call.mutable_format()->set_encoding(v1::ENCODING_BYTES);
  return step;
}

LoadedWorkload Gradient(const client::Graph& graph, const client::Parameters& params,
                        const client::Parameters& inputs) {
  return {[=] { return CostOf(graph.Gradient(params, inputs)); },
          [=]() -> Answer {
            GW_ASSIGN_OR_RETURN(const client::GradientResult result,
                                graph.Gradient(params, inputs));
            GW_ASSIGN_OR_RETURN(client::GradientMap answer, result.grads.at(0).Fetch());
            answer.emplace("loss", result.outputs.at("loss"));
            return answer;
          },
          GradientStep(graph, params, inputs)};
}

// As in a solver's loop, the pattern comes only with the first.
LoadedWorkload Jacobian(const client::Graph& graph, const client::Bindings& params) {
  const auto options = std::make_shared<client::JacobianOptions>(
      client::JacobianOptions{.output = "f", .wrt = {"u"}, .format = client::MatrixFormat::kCsr});
  return {[=] {
            const auto result = graph.Jacobian(params, {}, *options);
            if (result.ok() && !options->known_pattern) options->known_pattern = result->pattern;
            return CostOf(result);
          },
          [=]() -> Answer {
            GW_ASSIGN_OR_RETURN(const auto result, graph.Jacobian(params, {}, *options));
            return client::GradientMap{{"values", result.values},
                                       {"offsets", result.pattern.value().offsets},
                                       {"indices", result.pattern.value().indices}};
          }};
}

LoadedWorkload Algebra(const client::Client& client, const client::Expression& expression) {
  return {[=]() -> Cost {
            GW_RETURN_IF_ERROR(client.Combine(expression).status());
            return std::nullopt;
          },
          [=]() -> Answer {
            GW_ASSIGN_OR_RETURN(const client::GradientSet result, client.Combine(expression));
            return result.Fetch();
          }};
}

}  // namespace

absl::StatusOr<LoadedWorkload> LoadWorkload(const client::Client& client,
                                            const nlohmann::json& request) {
  const std::string text = request.at("text");
  GW_ASSIGN_OR_RETURN(const client::NamedTensors first, ReadTensors(request.at("params")));
  GW_ASSIGN_OR_RETURN(const client::NamedTensors second, ReadTensors(request.at("inputs")));
  if (const std::string model = request.at("model"); !model.empty()) {
    GW_ASSIGN_OR_RETURN(const auto imported, client.ImportOnnx(model, {.then = text}));
    GW_ASSIGN_OR_RETURN(const client::Parameters inputs, client.CreateParameters(second));
    return Gradient(imported.graph, imported.parameters, inputs);
  }
  GW_ASSIGN_OR_RETURN(const client::Parameters params, client.CreateParameters(first));
  if (request.at("kind") == "algebra") {
    GW_ASSIGN_OR_RETURN(const auto a, params.CreateGradients({first.begin(), first.end()}));
    GW_ASSIGN_OR_RETURN(const auto b, params.CreateGradients({second.begin(), second.end()}));
    return Algebra(client, {text, {{"a", a}, {"b", b}}});
  }
  GW_ASSIGN_OR_RETURN(const client::Graph graph, client.CreateGraph(text));
  if (request.at("kind") == "jacobian") return Jacobian(graph, params);
  GW_ASSIGN_OR_RETURN(const client::Parameters inputs, client.CreateParameters(second));
  return Gradient(graph, params, inputs);
}

}  // namespace gradwire::bench
