#include "gradwire/client.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/connection.h"
#include "client/cpp/expressions.h"
#include "client/cpp/reference.h"
#include "client/cpp/step_queue.h"
#include "client/cpp/transfer.h"
#include "client/cpp/wire.h"
#include "gradwire/v1/info.pb.h"
#include "gradwire/v1/state.pb.h"

namespace gradwire::client {
namespace {

using Description = v1::DescribeResponse;

constexpr int kNamesPerPage = 1000;

template <typename Object>
constexpr Description::InfoCase kKindOf =
    std::same_as<Object, Parameters>    ? Description::kParameters
    : std::same_as<Object, GradientSet> ? Description::kGradients
    : std::same_as<Object, Graph>       ? Description::kGraph
                                        : Description::kOptimizer;

const char* KindName(Description::InfoCase kind) {
  switch (kind) {
    case Description::kParameters: return "a parameter set";
    case Description::kGraph: return "a graph";
    case Description::kGradients: return "a gradient set";
    case Description::kOptimizer: return "an optimizer";
    case Description::kTape: return "a tape";
    case Description::INFO_NOT_SET: break;
  }
  return "of an unknown kind";
}

absl::StatusOr<v1::OpenResponse> FindName(Connection& connection, const std::string& name) {
  v1::OpenRequest request;
  request.set_name(name);
  return connection.Call<v1::OpenResponse>(std::move(request));
}

GradientsInfo DecodeGradients(const v1::GradientsInfo& message) {
  GradientsInfo info{.contributions = Decode(message.contributions())};
  if (message.has_max_staleness()) info.max_staleness = message.max_staleness();
  for (const v1::GradientInfo& entry : message.entries()) {
    info.entries.push_back({.name = entry.name(), .present = entry.present()});
    if (entry.has_row_count()) info.entries.back().row_count = entry.row_count();
  }
  return info;
}

OptimizerInfo DecodeOptimizer(const v1::OptimizerInfo& message) {
  const v1::OptimizerRule& rule = message.rule();
  OptimizerInfo info{.rule = rule.name(),
                     .settings = {rule.settings().begin(), rule.settings().end()},
                     .step_counts = {message.step_counts().begin(), message.step_counts().end()}};
  if (rule.has_custom()) {
    const v1::CustomRule& custom = rule.custom();
    info.rule = CustomRule{custom.text(), {custom.state().begin(), custom.state().end()}};
  }
  for (const v1::ParameterGroup& group : rule.groups()) {
    info.groups.push_back({{group.names().begin(), group.names().end()},
                           {group.settings().begin(), group.settings().end()}});
  }
  return info;
}

absl::StatusOr<FoundObject> DecodeObject(Connection& connection, const std::string& id,
                                         const Description& description) {
  const auto with = [&](auto info) {
    // As if it had a name, so that the object is left to its owner.
    return FoundObject{Reference::To(connection, id, /*named=*/true), description.name(),
                       std::move(info)};
  };
  const v1::GraphInfo& graph = description.graph();
  const v1::TapeInfo& tape = description.tape();
  switch (description.info_case()) {
    case Description::kParameters: return with(Decode(description.parameters()));
    case Description::kGradients: return with(DecodeGradients(description.gradients()));
    case Description::kOptimizer: return with(DecodeOptimizer(description.optimizer()));
    case Description::kGraph:
      return with(GraphInfo{.variables = {graph.variables().begin(), graph.variables().end()},
                            .default_output = graph.default_output(),
                            .inputs = {graph.inputs().begin(), graph.inputs().end()}});
    case Description::kTape:
      return with(TapeInfo{{tape.variables().begin(), tape.variables().end()}, tape.size_bytes()});
    case Description::INFO_NOT_SET: break;
  }
  return absl::UnimplementedError("the object is of a kind that this client doesn't know");
}

absl::StatusOr<Parameters> Create(Connection& connection, v1::CreateParametersRequest request,
                                  const ParametersOptions& options) {
  Encode(options.frozen, *request.mutable_frozen());
  Encode(Naming{options.name, options.exist_ok}, *request.mutable_lifetime());
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::CreateParametersResponse>(std::move(request)));
  return Parameters(Reference::To(connection, response.parameters(), !options.name.empty()));
}

bool Describes(const v1::ParameterInfo& info, const NamedTensors::value_type& entry) {
  const auto& [name, tensor] = entry;
  return info.name() == name && static_cast<Dtype>(info.dtype()) == tensor.dtype() &&
         Shape(info.shape().begin(), info.shape().end()) == tensor.shape();
}

// Looks first, so that only the workers that race for the name send the values.
absl::StatusOr<Parameters> OpenOrUpload(Connection& connection, const NamedTensors& tensors,
                                        const ParametersOptions& options) {
  absl::StatusOr<v1::OpenResponse> found = FindName(connection, options.name);
  while (ReasonOf(found.status()) == ErrorReason::kNameNotFound) {
    absl::StatusOr<Parameters> created = Upload(connection, tensors, options.frozen, options.name);
    if (ReasonOf(created.status()) != ErrorReason::kNameTaken) return created;
    found = FindName(connection, options.name);
  }
  RETURN_IF_ERROR(found.status());
  const auto& held = found->description().parameters().tensors();
  if (!std::equal(held.begin(), held.end(), tensors.begin(), tensors.end(), Describes)) {
    return Failure(absl::StatusCode::kAlreadyExists,
                   absl::StrCat("'", absl::CEscape(options.name),
                                "' exists, but not with these tensors' names, types and shapes"),
                   "NAME_TAKEN");
  }
  return Parameters(Reference::To(connection, found->handle(), /*named=*/true));
}

absl::StatusOr<ServerInfo> GetInfo(Connection& connection) {
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::GetServerInfoResponse>(v1::GetServerInfoRequest()));
  const v1::DeviceInfo& device = response.device();
  return ServerInfo{.version = response.version(),
                    .device = device.name(),
                    .device_description = device.description(),
                    .device_reason = device.reason(),
                    .memory_used_bytes = device.memory_used_bytes(),
                    .memory_reserved_bytes = device.memory_reserved_bytes(),
                    .memory_limit_bytes = device.memory_limit_bytes(),
                    .handle_count = response.handle_count(),
                    .lease_count = response.lease_count(),
                    .rank = response.group().rank(),
                    .group_size = response.group().size()};
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address, const ConnectOptions& options) {
  ASSIGN_OR_RETURN(Channel channel, Channel::Open(address, options.credentials));
  auto connection = std::make_shared<Connection>(std::move(channel), options.call_timeout,
                                                 options.retry_timeout, options.on_progress);
  RETURN_IF_ERROR(connection->StartLease(options.lease_ttl, options.connect_timeout));
  return Client(std::move(connection));
}

absl::StatusOr<Parameters> Client::CreateParameters(const NamedTensors& tensors,
                                                    const ParametersOptions& options) const {
  if (WireBytes(tensors) > kInlineBytes) {
    return options.exist_ok ? OpenOrUpload(*connection_, tensors, options)
                            : Upload(*connection_, tensors, options.frozen, options.name);
  }
  v1::CreateParametersRequest request;
  for (const auto& [name, tensor] : tensors) {
    v1::NamedTensor& entry = *request.add_tensors();
    entry.set_name(name);
    Encode(tensor, *entry.mutable_tensor());
  }
  return Create(*connection_, std::move(request), options);
}

absl::StatusOr<Parameters> Client::InitializeParameters(const std::string& text,
                                                        const InitializerOptions& options) const {
  Bindings inputs = options.inputs;
  if (NeedsSendingAhead(inputs)) {
    ASSIGN_OR_RETURN(const auto uploaded, SendAhead(*connection_, inputs));
    if (uploaded) inputs.list.emplace_back(*uploaded);
  }
  v1::CreateParametersRequest request;
  v1::Initializer& initializer = *request.mutable_initializer();
  Encode(options.outputs, *initializer.mutable_outputs());
  v1::Computation& computation = *initializer.mutable_computation();
  computation.set_text(text);
  Encode(inputs, computation);
  Encode(options.constants, computation);
  if (options.seed) computation.set_seed(*options.seed);
  return Create(*connection_, std::move(request), {options.frozen, options.name, options.exist_ok});
}

absl::StatusOr<Graph> Client::CreateGraph(const std::string& text, const Naming& naming) const {
  v1::CreateGraphRequest request;
  request.set_text(text);
  Encode(naming, *request.mutable_lifetime());
  ASSIGN_OR_RETURN(const auto response,
                   connection_->Call<v1::CreateGraphResponse>(std::move(request)));
  return Graph(Reference::To(*connection_, response.graph(), !naming.name.empty()));
}

template <typename Result>
absl::StatusOr<Result> Client::Combine(const Expression& expression,
                                       const CombineOptions& options) const {
  return absl::StatusOr<Result>(
      client::Combine(*connection_, expression, options, std::same_as<Result, GradientSet>));
}

template absl::StatusOr<GradientSet> Client::Combine(const Expression&,
                                                     const CombineOptions&) const;
template absl::StatusOr<Parameters> Client::Combine(const Expression&, const CombineOptions&) const;

absl::StatusOr<Measurement> Client::Measure(const Expression& expression,
                                            const MeasureOptions& options) const {
  return client::Measure(*connection_, expression, options);
}

template <typename Object>
absl::StatusOr<Object> Client::Open(const std::string& name) const {
  ASSIGN_OR_RETURN(const v1::OpenResponse found, FindName(*connection_, name));
  const Description::InfoCase kind = found.description().info_case();
  if (kind == kKindOf<Object>) {
    return Object(Reference::To(*connection_, found.handle(), /*named=*/true));
  }
  return Failure(absl::StatusCode::kInvalidArgument,
                 absl::StrCat("'", absl::CEscape(name), "' is ", KindName(kind), ", not ",
                              KindName(kKindOf<Object>)),
                 "WRONG_HANDLE_KIND");
}

template absl::StatusOr<Parameters> Client::Open(const std::string&) const;
template absl::StatusOr<GradientSet> Client::Open(const std::string&) const;
template absl::StatusOr<Graph> Client::Open(const std::string&) const;
template absl::StatusOr<Optimizer> Client::Open(const std::string&) const;

absl::StatusOr<FoundObject> Client::Find(const std::string& name_or_id) const {
  absl::StatusOr<v1::OpenResponse> found = FindName(*connection_, name_or_id);
  if (found.ok()) return DecodeObject(*connection_, found->handle(), found->description());
  if (ReasonOf(found.status()) != ErrorReason::kNameNotFound) return found.status();
  v1::DescribeRequest request;
  request.set_handle(name_or_id);
  const auto description = connection_->Call<Description>(std::move(request));
  if (description.ok()) return DecodeObject(*connection_, name_or_id, *description);
  if (ReasonOf(description.status()) != ErrorReason::kHandleNotFound) return description.status();
  return Failure(absl::StatusCode::kNotFound,
                 absl::StrCat("no object has the name or the handle '",
                              absl::Utf8SafeCEscape(name_or_id), "'"),
                 "NAME_NOT_FOUND");
}

absl::StatusOr<std::vector<NamedObject>> Client::ListObjects() const {
  std::vector<NamedObject> objects;
  v1::ListNamesRequest request;
  request.set_page_size(kNamesPerPage);
  do {
    ASSIGN_OR_RETURN(const auto page, connection_->Call<v1::ListNamesResponse>(request));
    for (const v1::NamedObject& object : page.objects()) {
      objects.push_back({.name = object.name(), .id = object.handle(), .kind = object.kind()});
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return objects;
}

absl::StatusOr<std::vector<std::string>> Client::ListNames() const {
  ASSIGN_OR_RETURN(const std::vector<NamedObject> objects, ListObjects());
  std::vector<std::string> names;
  names.reserve(objects.size());
  for (const NamedObject& object : objects) names.push_back(object.name);
  return names;
}

absl::StatusOr<SaveResult> Client::Save() const {
  ASSIGN_OR_RETURN(const auto response, connection_->Call<v1::SaveResponse>(v1::SaveRequest()));
  return SaveResult{response.object_count(), response.written_bytes()};
}

Pipeline Client::Batch(const RequestId& request_id) const {
  return Pipeline(MakeBatchQueue(connection_, request_id));
}

Pipeline Client::Stream() const { return Pipeline(MakeStreamQueue(connection_)); }

absl::StatusOr<ServerInfo> Client::Info() const { return GetInfo(*connection_); }

absl::StatusOr<ServerStatus> GetServerStatus(const std::string& address, absl::Duration timeout,
                                             const Credentials& credentials) {
  ASSIGN_OR_RETURN(Channel channel, Channel::Open(address, credentials));
  Connection connection(std::move(channel), timeout, /*retry_timeout=*/absl::ZeroDuration());
  ASSIGN_OR_RETURN(const bool serving, connection.channel().CheckHealth(absl::Now() + timeout));
  ASSIGN_OR_RETURN(ServerInfo info, GetInfo(connection));
  return ServerStatus{.serving = serving, .info = std::move(info)};
}

}  // namespace gradwire::client
