#include "gradwire/handles.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/connection.h"
#include "client/cpp/wire.h"

namespace gradwire::client {
namespace {

void AddSet(const std::string& name, const Handle& set, v1::Expression& expression) {
  v1::Operand& operand = *expression.add_operands();
  operand.set_name(name);
  operand.set_set(set.id());
}

v1::CombineRequest SumRequest(const std::vector<GradientSet::Term>& terms) {
  v1::CombineRequest request;
  v1::Expression& expression = *request.mutable_expression();
  std::string& text = *expression.mutable_text();
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i > 0) text += " + ";
    if (terms[i].factor != 1) {
      v1::Operand& factor = *expression.add_operands();
      factor.set_name(absl::StrCat("k", i));
      factor.set_number(terms[i].factor);
      absl::StrAppend(&text, factor.name(), " * ");
    }
    AddSet(absl::StrCat("g", i), terms[i].gradients, expression);
    absl::StrAppend(&text, "g", i);
  }
  return request;
}

absl::StatusOr<GradientSet> CombineToNewSet(const std::shared_ptr<Connection>& connection,
                                            v1::CombineRequest request) {
  const auto response = connection->Call(&Stub::Combine, request);
  if (!response.ok()) return response.status();
  return GradientSet(connection, response->set());
}

absl::Status SumIntoFirstTerm(Connection& connection, const std::vector<GradientSet::Term>& terms) {
  v1::CombineRequest request = SumRequest(terms);
  request.set_into(terms.front().gradients.id());
  return connection.Call(&Stub::Combine, request).status();
}

void EncodeRule(const Sgd& rule, v1::OptimizerRule& message) {
  message.set_name("sgd");
  auto& settings = *message.mutable_settings();
  settings["lr"] = rule.learning_rate;
  settings["momentum"] = rule.momentum;
  settings["nesterov"] = rule.nesterov;
  settings["weight_decay"] = rule.weight_decay;
}

void EncodeRule(const AdamW& rule, v1::OptimizerRule& message) {
  message.set_name("adamw");
  auto& settings = *message.mutable_settings();
  settings["lr"] = rule.learning_rate;
  settings["beta1"] = rule.beta1;
  settings["beta2"] = rule.beta2;
  settings["eps"] = rule.epsilon;
  settings["weight_decay"] = rule.weight_decay;
}

}  // namespace

struct Handle::Owner {
  Owner(std::shared_ptr<Connection> its_connection, std::string its_id)
      : connection(std::move(its_connection)), id(std::move(its_id)) {}
  ~Owner() { connection->Drop(std::move(id)); }

  std::shared_ptr<Connection> connection;
  std::string id;
};

Handle::Handle(std::shared_ptr<Connection> connection, std::string id)
    : owner_(std::make_shared<Owner>(std::move(connection), std::move(id))) {}

const std::string& Handle::id() const { return owner_->id; }

const std::shared_ptr<Connection>& Handle::connection() const { return owner_->connection; }

absl::Status Handle::Release() const {
  v1::ReleaseRequest request;
  request.add_handles(id());
  return connection()->Call(&Stub::Release, request).status();
}

absl::StatusOr<GradientSet> GradientSet::Sum(const std::vector<Term>& terms) {
  if (terms.empty()) return absl::InvalidArgumentError("a sum needs at least one gradient set");
  return CombineToNewSet(terms.front().gradients.connection(), SumRequest(terms));
}

absl::StatusOr<GradientSet> GradientSet::Mean() const {
  v1::CombineRequest request;
  request.mutable_expression()->set_text("weighted_mean(g)");
  AddSet("g", *this, *request.mutable_expression());
  return CombineToNewSet(connection(), std::move(request));
}

absl::Status GradientSet::Add(const GradientSet& other, double factor) const {
  return SumIntoFirstTerm(*connection(), {{*this}, {other, factor}});
}

absl::Status GradientSet::Scale(double factor) const {
  return SumIntoFirstTerm(*connection(), {{*this, factor}});
}

absl::Status GradientSet::Clear() const {
  v1::ClearGradientsRequest request;
  request.set_gradients(id());
  return connection()->Call(&Stub::ClearGradients, request).status();
}

absl::StatusOr<GradientMap> GradientSet::Fetch(const std::vector<std::string>& names) const {
  v1::ReadGradientsRequest request;
  request.set_gradients(id());
  Encode(names, *request.mutable_names());
  auto response = connection()->Call(&Stub::ReadGradients, request);
  if (!response.ok()) return response.status();
  return TakeGradients(*response->mutable_tensors());
}

absl::StatusOr<Contributions> GradientSet::Describe() const {
  v1::DescribeRequest request;
  request.set_handle(id());
  const auto response = connection()->Call(&Stub::Describe, request);
  if (!response.ok()) return response.status();
  return Decode(response->gradients().contributions());
}

absl::StatusOr<GradientSet> operator+(const GradientSet& a, const GradientSet& b) {
  return GradientSet::Sum({{a}, {b}});
}

absl::StatusOr<GradientSet> operator-(const GradientSet& a, const GradientSet& b) {
  return GradientSet::Sum({{a}, {b, -1}});
}

absl::StatusOr<GradientSet> operator*(double factor, const GradientSet& gradients) {
  return GradientSet::Sum({{gradients, factor}});
}

absl::StatusOr<StepResult> Optimizer::Step(const GradientSet& gradients,
                                           const StepOptions& options) const {
  v1::StepOptimizerRequest request;
  request.set_optimizer(id());
  request.set_gradients(gradients.id());
  request.set_average(options.average);
  request.set_clear(options.clear);
  if (options.learning_rate) (*request.mutable_settings())["lr"] = *options.learning_rate;
  const auto response = connection()->Call(&Stub::StepOptimizer, request);
  if (!response.ok()) return response.status();
  return StepResult{.version = response->version(),
                    .contributions = Decode(response->contributions()),
                    .stats = Decode(response->stats())};
}

absl::StatusOr<TensorMap> Parameters::Fetch(const std::vector<std::string>& names) const {
  v1::ReadParametersRequest request;
  request.set_parameters(id());
  Encode(names, *request.mutable_names());
  auto response = connection()->Call(&Stub::ReadParameters, request);
  if (!response.ok()) return response.status();
  return TakeTensors(*response->mutable_tensors());
}

absl::Status Parameters::SetTrainable(bool trainable, const std::vector<std::string>& names) const {
  v1::SetTrainableRequest request;
  request.set_parameters(id());
  request.set_trainable(trainable);
  Encode(names, *request.mutable_names());
  return connection()->Call(&Stub::SetTrainable, request).status();
}

absl::StatusOr<GradientSet> Parameters::CreateAccumulator() const {
  v1::CreateAccumulatorRequest request;
  request.set_parameters(id());
  const auto response = connection()->Call(&Stub::CreateAccumulator, request);
  if (!response.ok()) return response.status();
  return GradientSet(connection(), response->gradients());
}

absl::StatusOr<Optimizer> Parameters::CreateOptimizer(const std::variant<Sgd, AdamW>& rule) const {
  v1::CreateOptimizerRequest request;
  request.set_parameters(id());
  std::visit([&](const auto& settings) { EncodeRule(settings, *request.mutable_rule()); }, rule);
  const auto response = connection()->Call(&Stub::CreateOptimizer, request);
  if (!response.ok()) return response.status();
  return Optimizer(connection(), response->optimizer());
}

}  // namespace gradwire::client
