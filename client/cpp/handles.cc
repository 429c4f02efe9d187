#include "gradwire/handles.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/wire.h"

namespace gradwire::client {
namespace {

v1::CombineGradientsRequest SumRequest(const std::vector<GradientSet::Term>& terms) {
  v1::CombineGradientsRequest request;
  for (const auto& [gradients, factor] : terms) {
    v1::Term& term = *request.mutable_sum()->add_terms();
    term.set_gradients(gradients.id());
    term.set_factor(factor);
  }
  return request;
}

absl::StatusOr<GradientSet> CombineToNewSet(const std::shared_ptr<Connection>& connection,
                                            v1::CombineGradientsRequest request) {
  const auto response = connection->Call(&Stub::CombineGradients, request);
  if (!response.ok()) return response.status();
  return GradientSet(connection, response->gradients());
}

absl::Status SumIntoFirstTerm(Connection& connection, const std::vector<GradientSet::Term>& terms) {
  v1::CombineGradientsRequest request = SumRequest(terms);
  request.set_into(terms.front().gradients.id());
  return connection.Call(&Stub::CombineGradients, request).status();
}

void EncodeRule(const Sgd& rule, v1::OptimizerRule& message) {
  v1::Sgd& sgd = *message.mutable_sgd();
  sgd.set_learning_rate(rule.learning_rate);
  sgd.set_momentum(rule.momentum);
  sgd.set_nesterov(rule.nesterov);
  sgd.set_weight_decay(rule.weight_decay);
}

void EncodeRule(const AdamW& rule, v1::OptimizerRule& message) {
  v1::AdamW& adamw = *message.mutable_adamw();
  adamw.set_learning_rate(rule.learning_rate);
  adamw.set_beta1(rule.beta1);
  adamw.set_beta2(rule.beta2);
  adamw.set_epsilon(rule.epsilon);
  adamw.set_weight_decay(rule.weight_decay);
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
  v1::CombineGradientsRequest request;
  request.set_mean(id());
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
  if (options.learning_rate) request.set_learning_rate(*options.learning_rate);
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
