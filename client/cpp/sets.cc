#include "gradwire/sets.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/steps.h"
#include "client/cpp/transfer.h"
#include "client/cpp/wire.h"
#include "gradwire/v1/algebra.pb.h"
#include "gradwire/v1/info.pb.h"

namespace gradwire::client {
namespace {

absl::StatusOr<v1::DescribeResponse> DescribeHandle(const Handle& handle) {
  v1::DescribeRequest request;
  request.set_handle(handle.id());
  return ConnectionOf(handle).Call<v1::DescribeResponse>(std::move(request));
}

// One reply is quicker than a stream, where the tensors fit in it.
template <typename Response, typename Request>
absl::StatusOr<GradientEntries> ReadOrDownload(Request& request, const Set& set, const Names& names,
                                               bool sparse) {
  Encode(names, *request.mutable_names());
  request.mutable_format()->set_max_bytes(kMessageBytes);
  absl::StatusOr<Response> response = ConnectionOf(set).Call<Response>(std::move(request));
  if (response.ok()) return TakeEntries(*response->mutable_tensors());
  if (ReasonOf(response.status()) != ErrorReason::kReplyTooLarge) return response.status();
  return Download(set, names, sparse);
}

absl::StatusOr<GradientEntries> FetchGradients(const GradientSet& set, const Names& names,
                                               bool sparse) {
  v1::ReadGradientsRequest request;
  request.set_gradients(set.id());
  request.set_sparse(sparse);
  return ReadOrDownload<v1::ReadGradientsResponse>(request, set, names, sparse);
}

absl::Status SetTrainable(const Parameters& parameters, const Names& names, bool trainable) {
  v1::SetTrainableRequest request;
  request.set_parameters(parameters.id());
  request.set_trainable(trainable);
  Encode(names, *request.mutable_names());
  return ConnectionOf(parameters).Call<v1::SetTrainableResponse>(std::move(request)).status();
}

absl::StatusOr<v1::UnflattenResponse> SendVector(const Parameters& parameters, const Tensor& vector,
                                                 const Names& names, bool overwrite) {
  Connection& connection = ConnectionOf(parameters);
  v1::UnflattenRequest request;
  request.set_parameters(parameters.id());
  Encode(names, *request.mutable_names());
  request.set_overwrite(overwrite);
  std::optional<Parameters> uploaded;
  if (vector.bytes().size() > kInlineBytes) {
    ASSIGN_OR_RETURN(uploaded, Upload(connection, {{"vector", vector}}));
    request.set_kept(uploaded->id());
  } else {
    Encode(vector, *request.mutable_vector());
  }
  return connection.Call<v1::UnflattenResponse>(std::move(request));
}

// `set` is the accumulator to add to, or the parameters of a new set.
absl::StatusOr<v1::AddGradientsResponse> SendGradients(const Set& set,
                                                       const GradientEntries& entries,
                                                       const AddOptions& options) {
  NamedTensors dense;
  GradientEntries rest;
  for (const auto& [name, entry] : entries) {
    if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      dense.emplace_back(name, *tensor);
    } else {
      rest.emplace(name, entry);
    }
  }
  Connection& connection = ConnectionOf(set);
  std::optional<Parameters> uploaded;
  // A repeat under the caller's request id must be the same message.
  if (WireBytes(dense) > kInlineBytes && options.request_id.empty()) {
    ASSIGN_OR_RETURN(uploaded, Upload(connection, dense));
  }
  v1::AddGradientsRequest request = AddRequest(uploaded ? rest : entries, options);
  if (uploaded) request.set_kept(uploaded->id());
  if (set.holds_gradients()) {
    request.set_into(set.id());
  } else {
    request.set_parameters(set.id());
  }
  return connection.Call<v1::AddGradientsResponse>(std::move(request));
}

}  // namespace

v1::AddGradientsRequest AddRequest(const GradientEntries& entries, const AddOptions& options) {
  v1::AddGradientsRequest request;
  for (const auto& [name, entry] : entries) {
    v1::NamedTensor& message = *request.add_tensors();
    message.set_name(name);
    if (const auto* dense = std::get_if<Tensor>(&entry)) {
      Encode(*dense, *message.mutable_tensor());
    } else if (const auto* sparse = std::get_if<SparseRows>(&entry)) {
      Encode(sparse->rows, *message.mutable_rows());
      Encode(sparse->values, *message.mutable_tensor());
    }
  }
  request.set_weight(options.weight);
  if (options.version) request.set_version(*options.version);
  SetRequestId(options.request_id, request);
  return request;
}

absl::StatusOr<Tensor> Set::Flatten(const Names& names) const {
  Connection& connection = ConnectionOf(*this);
  v1::FlattenRequest request;
  request.set_set(id());
  Encode(names, *request.mutable_names());
  request.mutable_format()->set_max_bytes(kMessageBytes);
  auto small = connection.Call<v1::FlattenResponse>(request, Effect::kReads);
  if (small.ok()) return TakeTensors(*small->mutable_outputs()->mutable_tensors()).at("vector");
  if (ReasonOf(small.status()) != ErrorReason::kReplyTooLarge) return small.status();

  request.set_destination(v1::DESTINATION_KEEP);
  ASSIGN_OR_RETURN(const auto large, connection.Call<v1::FlattenResponse>(std::move(request)));
  const Parameters kept(Reference::To(connection, large.outputs().kept()));
  ASSIGN_OR_RETURN(const TensorMap tensors, kept.Fetch());
  return tensors.at("vector");
}

absl::Status GradientSet::Add(const GradientEntries& entries, const AddOptions& options) const {
  return SendGradients(*this, entries, options).status();
}

absl::Status GradientSet::Clear() const {
  v1::ClearGradientsRequest request;
  request.set_gradients(id());
  return ConnectionOf(*this).Call<v1::ClearGradientsResponse>(std::move(request)).status();
}

absl::StatusOr<GradientMap> GradientSet::Fetch(const Names& names) const {
  ASSIGN_OR_RETURN(const GradientEntries entries, FetchGradients(*this, names, /*sparse=*/false));
  return ToGradients(entries);
}

absl::StatusOr<GradientEntries> GradientSet::FetchSparse(const Names& names) const {
  return FetchGradients(*this, names, /*sparse=*/true);
}

absl::StatusOr<Names> GradientSet::FetchInto(const Destinations& destinations) const {
  return DownloadInto(*this, destinations);
}

absl::StatusOr<Contributions> GradientSet::Describe() const {
  ASSIGN_OR_RETURN(const v1::DescribeResponse response, DescribeHandle(*this));
  return Decode(response.gradients().contributions());
}

absl::StatusOr<TensorMap> Parameters::Fetch(const Names& names) const {
  v1::ReadParametersRequest request;
  request.set_parameters(id());
  ASSIGN_OR_RETURN(const GradientEntries entries, ReadOrDownload<v1::ReadParametersResponse>(
                                                      request, *this, names, /*sparse=*/false));
  return ToTensors(entries);
}

absl::Status Parameters::FetchInto(const Destinations& destinations) const {
  return DownloadInto(*this, destinations).status();
}

absl::StatusOr<ParametersInfo> Parameters::Describe() const {
  ASSIGN_OR_RETURN(const v1::DescribeResponse response, DescribeHandle(*this));
  return Decode(response.parameters());
}

absl::StatusOr<Parameters> Parameters::Clone(const std::string& name) const {
  v1::CloneParametersRequest request;
  request.set_parameters(id());
  Encode(Naming{name}, *request.mutable_lifetime());
  Connection& connection = ConnectionOf(*this);
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::CloneParametersResponse>(std::move(request)));
  return Parameters(Reference::To(connection, response.parameters(), !name.empty()));
}

absl::Status Parameters::Freeze(const Names& names) const {
  return SetTrainable(*this, names, /*trainable=*/false);
}

absl::Status Parameters::Unfreeze(const Names& names) const {
  return SetTrainable(*this, names, /*trainable=*/true);
}

absl::StatusOr<GradientSet> Parameters::Unflatten(const Tensor& vector, const Names& names) const {
  ASSIGN_OR_RETURN(const auto response, SendVector(*this, vector, names, /*overwrite=*/false));
  return GradientSet(Reference::To(ConnectionOf(*this), response.gradients()));
}

absl::Status Parameters::Assign(const Tensor& vector, const Names& names) const {
  return SendVector(*this, vector, names, /*overwrite=*/true).status();
}

absl::StatusOr<GradientSet> Parameters::CreateGradients(const GradientEntries& entries,
                                                        const AddOptions& options) const {
  ASSIGN_OR_RETURN(const auto response, SendGradients(*this, entries, options));
  return GradientSet(Reference::To(ConnectionOf(*this), response.gradients()));
}

absl::StatusOr<GradientSet> Parameters::CreateAccumulator(const AccumulatorOptions& options) const {
  v1::CreateAccumulatorRequest request;
  request.set_parameters(id());
  if (options.max_staleness) request.set_max_staleness(*options.max_staleness);
  Encode(Naming{options.name, options.exist_ok}, *request.mutable_lifetime());
  Connection& connection = ConnectionOf(*this);
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::CreateAccumulatorResponse>(std::move(request)));
  return GradientSet(Reference::To(connection, response.gradients(), !options.name.empty()));
}

}  // namespace gradwire::client
