// Runs as calls of their own. What is too large for their messages goes in chunks.
#include "gradwire/graph.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/run.h"
#include "client/cpp/transfer.h"
#include "gradwire/client.h"
#include "gradwire/v1/derivatives.pb.h"
#include "gradwire/v1/info.pb.h"

namespace gradwire::client {
namespace {

// A set offers only its floats as tangents or as a cotangent.
bool IsFloat(const Tensor& tensor) { return tensor.dtype() >= Dtype::kFloat16; }

absl::Status SendTangentsAhead(Connection& connection, Run& run) {
  if (!run.direction) return absl::OkStatus();
  NamedTensors floats;
  std::vector<Tangent> rest;
  for (const Tangent& tangent : run.direction->tangents) {
    if (const auto* tensor = std::get_if<Tensor>(&tangent.value); tensor && IsFloat(*tensor)) {
      floats.emplace_back(tangent.name, *tensor);
    } else {
      rest.push_back(tangent);
    }
  }
  if (floats.empty() || !NeedsSendingAhead(run.bindings, floats)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Parameters uploaded, Upload(connection, floats));
  rest.emplace_back(uploaded);
  run.direction->tangents = std::move(rest);
  return absl::OkStatus();
}

absl::Status SendTensorsAhead(Connection& connection, Run& run) {
  if (NeedsSendingAhead(run.bindings)) {
    ASSIGN_OR_RETURN(const std::optional<Parameters> uploaded, SendAhead(connection, run.bindings));
    if (uploaded) run.bindings.list.emplace_back(*uploaded);
  }
  return SendTangentsAhead(connection, run);
}

absl::Status SendTensorsAhead(Connection& connection, Differentiation& run) {
  RETURN_IF_ERROR(run.Check());
  RETURN_IF_ERROR(SendTensorsAhead(connection, static_cast<Run&>(run)));
  std::optional<Tensor>& cotangent = run.gradient.cotangent;
  if (!cotangent || !IsFloat(*cotangent)) return absl::OkStatus();
  const NamedTensors alone = {{"cotangent", *cotangent}};
  if (!NeedsSendingAhead(run.bindings, alone)) return absl::OkStatus();
  ASSIGN_OR_RETURN(run.gradient.cotangent_set, Upload(connection, alone));
  cotangent.reset();
  return absl::OkStatus();
}

template <typename Call>
absl::StatusOr<typename Call::Result> Send(Connection& connection, const Call& run,
                                           size_t max_reply_bytes = 0) {
  ASSIGN_OR_RETURN(auto request, run.Request());
  request.mutable_format()->set_max_bytes(max_reply_bytes);
  ASSIGN_OR_RETURN(auto response,
                   connection.Call<typename Call::Response>(std::move(request), run.effect()));
  return run.Take(connection, response);
}

// Adds the tensors of `kept` to `tensors`, and lets go of it.
template <typename Map>
absl::Status Download(std::optional<Parameters>& kept, Map& tensors) {
  if (!kept) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TensorMap fetched, kept->Fetch());
  for (const auto& [name, tensor] : fetched) tensors.insert_or_assign(name, tensor);
  kept.reset();
  return absl::OkStatus();
}

absl::StatusOr<Evaluation::Result> SendAndDownload(Connection& connection, Evaluation run) {
  run.options.keep = std::exchange(run.options.outputs, {});
  if (run.options.keep.empty()) {
    v1::DescribeRequest request;
    request.set_handle(std::get<Graph>(run.program).id());
    ASSIGN_OR_RETURN(const auto response, connection.Call<v1::DescribeResponse>(request));
    run.options.keep = {response.graph().default_output()};
  }
  ASSIGN_OR_RETURN(Evaluation::Result result, Send(connection, run));
  RETURN_IF_ERROR(Download(result.kept, result.outputs));
  if (!run.direction) return result;
  for (const std::string& name : run.options.keep) result.tangents.try_emplace(name);
  RETURN_IF_ERROR(Download(result.kept_tangents, result.tangents));
  return result;
}

absl::StatusOr<GradientResult> SendAndDownload(Connection& connection, Differentiation run) {
  const bool downloads_gradients = run.gradient.keep_grads.empty();
  if (downloads_gradients) run.gradient.keep_grads = std::exchange(run.by_inputs, {});
  run.options.keep = std::exchange(run.options.outputs, {});
  ASSIGN_OR_RETURN(GradientResult result, Send(connection, run));
  RETURN_IF_ERROR(Download(result.kept, result.outputs));
  if (!downloads_gradients) return result;
  for (const std::string& name : run.gradient.keep_grads) result.input_grads.try_emplace(name);
  RETURN_IF_ERROR(Download(result.kept_grads, result.input_grads));
  return result;
}

// Results come inline if they fit in a message. If not, which the server says before it does
// anything, the call keeps them, and they are downloaded.
template <typename Call>
absl::StatusOr<typename Call::Result> Submit(Connection& connection, Call run) {
  // A repeat under the caller's request id must be the same message, so none of it can go apart.
  if (!run.options.request_id.empty()) return Send(connection, run);
  RETURN_IF_ERROR(SendTensorsAhead(connection, run));
  // A call has only one set to keep outputs in.
  if (!run.options.keep.empty()) return Send(connection, run);
  absl::StatusOr<typename Call::Result> result = Send(connection, run, kMessageBytes);
  if (ReasonOf(result.status()) != ErrorReason::kReplyTooLarge) return result;
  return SendAndDownload(connection, std::move(run));
}

}  // namespace

absl::StatusOr<RunResult> Graph::Evaluate(const Bindings& params, const Bindings& inputs,
                                          const RunOptions& options) const {
  return Submit(ConnectionOf(*this), Evaluation(*this, params, inputs, options));
}

absl::StatusOr<GradientResult> Graph::Gradient(const Bindings& params, const Bindings& inputs,
                                               const GradientOptions& options) const {
  return Submit(ConnectionOf(*this), Differentiation(*this, params, inputs, options));
}

absl::StatusOr<JvpResult> Graph::Jvp(const Bindings& params, const Bindings& inputs,
                                     const Direction& direction, const RunOptions& options) const {
  return Submit(ConnectionOf(*this), Evaluation::OfJvp(*this, params, inputs, direction, options));
}

absl::StatusOr<GradientResult> Graph::Hvp(const Bindings& params, const Bindings& inputs,
                                          const Direction& direction,
                                          const GradientOptions& options) const {
  return Submit(ConnectionOf(*this),
                Differentiation::OfHvp(*this, params, inputs, direction, options));
}

absl::StatusOr<GradientResult> Graph::PerExample(const Bindings& params, const Bindings& inputs,
                                                 const Examples& examples,
                                                 const GradientOptions& options) const {
  return Submit(ConnectionOf(*this),
                Differentiation::OfExamples(*this, params, inputs, examples, options));
}

absl::StatusOr<ForwardResult> Graph::Forward(const Bindings& params, const Bindings& inputs,
                                             const RunOptions& options) const {
  ASSIGN_OR_RETURN(Evaluation::Result result,
                   Submit(ConnectionOf(*this), Evaluation::OfTape(*this, params, inputs, options)));
  return std::move(result).WithTape();
}

absl::StatusOr<GradientResult> Tape::Backward(const GradientOptions& options) const {
  return Submit(ConnectionOf(*this), Differentiation::OfTape(*this, options));
}

absl::StatusOr<GradientResult> Client::Gradient(const std::string& text, const Bindings& params,
                                                const Bindings& inputs,
                                                const GradientOptions& options) const {
  return Submit(*connection_, Differentiation(text, params, inputs, options));
}

}  // namespace gradwire::client
