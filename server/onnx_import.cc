#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/onnx/model_source.h"
#include "core/onnx/program.h"
#include "core/onnx/reader.h"
#include "server/call_context.h"
#include "server/filler.h"
#include "server/lifetimes.h"
#include "server/messages.h"
#include "server/transfers.h"

namespace gradwire::server {
namespace {

constexpr int64_t kMaxModelBytes = std::numeric_limits<int32_t>::max();
// Unlike the initializers, these stay in the host's memory.
constexpr int64_t kMaxExternalConstantBytes = kMaxModelBytes;

absl::Status CheckImportHeader(const v1::ImportOnnxHeader& header) {
  if (header.model_size_bytes() <= 0) {
    return Failure(Reason::kInvalidModel, "the model's file is empty: model_size_bytes is ",
                   header.model_size_bytes());
  }
  if (header.model_size_bytes() > kMaxModelBytes) {
    return Failure(Reason::kLimitExceeded, "the model's file has ", header.model_size_bytes(),
                   " bytes, and the format allows ", kMaxModelBytes, ": use external data");
  }
  const v1::Lifetime& graph = header.graph_lifetime();
  if (graph.has_name() && graph.name() == header.parameters_lifetime().name()) {
    return InvalidRequest("the graph and the parameters cannot both be named ",
                          Quote(graph.name()));
  }
  return absl::OkStatus();
}

absl::Status ModelFailure(absl::Status status) {
  return WithReason(WithReason(std::move(status), Reason::kInvalidModel),
                    Reason::kUnsupportedModel);
}

void AddRange(const onnx::StoredTensor& stored, v1::ExternalDataWanted& wanted) {
  v1::ExternalRange& range = *wanted.add_ranges();
  range.set_location(stored.external->location);
  range.set_offset_bytes(stored.external->offset_bytes);
  range.set_size_bytes(stored.tensor.type.size_bytes());
}

// As in an upload, neither the request id nor a name is held while the bytes arrive.
class OnnxImport {
 public:
  OnnxImport(v1::ImportOnnxHeader header, Receive<v1::ImportOnnxRequest> receive,
             Send<v1::ImportOnnxResponse> send, Backend& backend, const Caller& caller)
      : header_(std::move(header)),
        receive_(receive),
        send_(send),
        backend_(backend),
        caller_(caller) {}

  ~OnnxImport() {
    caller_.NoteCost(stats_);
    if (is_expected_) backend_.requests.StopExpecting(header_.request_id());
  }

  absl::Status Run() {
    GW_RETURN_IF_ERROR(Start());
    GW_ASSIGN_OR_RETURN(std::string bytes, Take(header_.model_size_bytes(), "the model's file"));
    if (!unread_.empty()) {
      return InvalidRequest("the chunks have more than the model's ", bytes.size(), " bytes");
    }
    if (backend_.saved_state != nullptr && header_.graph_lifetime().has_name()) {
      source_ = std::make_shared<onnx::ModelSource>();
    }
    absl::StatusOr<onnx::Model> model =
        onnx::ReadModel(std::move(bytes), source_ ? &source_->file : nullptr);
    if (!model.ok()) return ModelFailure(model.status());
    GW_RETURN_IF_ERROR(ReceiveTensors(*model));
    GW_ASSIGN_OR_RETURN(graph_, backend_.engine->ParseAfter(onnx::AsPrelude(*std::move(model)),
                                                            header_.then(), source_));
    v1::ImportOnnxResponse response;
    v1::ImportedModel& reply = *response.mutable_model();
    const auto commit = [&] { return Commit(reply); };
    GW_RETURN_IF_ERROR(
        header_.has_request_id()
            ? backend_.requests
                  .RunOnce({header_.request_id(), work_.Finish()}, caller_, reply, commit)
                  .status()
            : commit());
    return send_(response) ? absl::OkStatus() : ClientHasGone();
  }

 private:
  bool is_repeat() const { return header_.has_request_id() && !is_expected_; }

  // Refuses what can be refused before the bytes are sent.
  absl::Status Start() {
    GW_RETURN_IF_ERROR(CheckImportHeader(header_));
    absl::Status valid;
    for (const v1::Lifetime* lifetime :
         {&header_.graph_lifetime(), &header_.parameters_lifetime()}) {
      CallContext never_committed(backend_, caller_);
      valid.Update(UseLifetime(*lifetime, /*can_open=*/false, never_committed));
    }
    // After the trial, which fails if an earlier copy has just taken a name.
    if (header_.has_request_id()) {
      work_.AddWork(header_);
      GW_ASSIGN_OR_RETURN(is_expected_,
                          backend_.requests.ExpectIfNew(header_.request_id(), caller_));
      if (is_repeat()) return absl::OkStatus();
    }
    GW_RETURN_IF_ERROR(valid);
    return WithReason(Program::Parse(header_.then()).status(), Reason::kInvalidGraph);
  }

  // False at the end of the stream.
  absl::StatusOr<bool> ReceiveChunk() {
    if (!receive_(message_)) {
      GW_RETURN_IF_ERROR(caller_.CheckPresent());
      return false;
    }
    if (!message_.has_chunk()) return InvalidRequest("after the header, each message is a chunk");
    for (const v1::Lifetime* lifetime :
         {&header_.graph_lifetime(), &header_.parameters_lifetime()}) {
      if (!lifetime->has_lease() || is_repeat()) continue;
      GW_RETURN_IF_ERROR(backend_.handles.Find<Lease>(lifetime->lease()).status());  // Renews it.
    }
    unread_ = message_.chunk();
    if (header_.has_request_id()) work_.AddBytes(unread_);
    return true;
  }

  absl::StatusOr<std::string> Take(int64_t size_bytes, absl::string_view what) {
    std::string bytes;
    bytes.reserve(size_bytes);
    while (std::ssize(bytes) < size_bytes) {
      if (unread_.empty()) {
        GW_ASSIGN_OR_RETURN(const bool has_more, ReceiveChunk());
        if (has_more) continue;
        return InvalidRequest("the import ended after ", bytes.size(), " of the ", size_bytes,
                              " bytes of ", what);
      }
      const absl::string_view part = unread_.substr(0, size_bytes - bytes.size());
      bytes.append(part.data(), part.size());
      unread_.remove_prefix(part.size());
    }
    return bytes;
  }

  // The external data comes in this order: what the program needs, and then what only the device
  // does, which passes through the host a chunk at a time.
  absl::Status ReceiveTensors(onnx::Model& model) {
    const std::vector<onnx::StoredTensor*> constants = onnx::ExternalConstants(model);
    v1::ImportOnnxResponse request;
    int64_t constant_bytes = 0;
    for (const onnx::StoredTensor* stored : constants) {
      AddRange(*stored, *request.mutable_wanted());
      constant_bytes += stored->tensor.type.size_bytes();
      if (constant_bytes <= kMaxExternalConstantBytes) continue;
      return Failure(Reason::kLimitExceeded, "the model's external constants have more than ",
                     kMaxExternalConstantBytes, " bytes: make them initializers");
    }
    std::vector<int> held;
    std::vector<int> streamed;
    for (int i = 0; i < Count(model.initializers); ++i) {
      const onnx::Initializer& each = model.initializers[i];
      const bool is_streamed = each.stored.external && !model.decides_shape[each.id];
      (is_streamed ? streamed : held).push_back(i);
      if (is_streamed) AddRange(each.stored, *request.mutable_wanted());
    }
    GW_ASSIGN_OR_RETURN(Filler held_filler, FillerFor(model, held));
    GW_ASSIGN_OR_RETURN(Filler streamed_filler, FillerFor(model, streamed));
    if (request.has_wanted() && !send_(request)) return ClientHasGone();

    for (onnx::StoredTensor* stored : constants) {
      GW_ASSIGN_OR_RETURN(std::string bytes, Take(stored->tensor.type.size_bytes(),
                                                  Quote(stored->external->location)));
      if (source_) source_->external[onnx::KeyOfRange(*stored)] = bytes;
      GW_RETURN_IF_ERROR(ModelFailure(onnx::FillExternal(*stored, std::move(bytes))));
    }
    GW_RETURN_IF_ERROR(Stream(streamed_filler));
    for (const int i : held) {
      GW_RETURN_IF_ERROR(held_filler.Add(model.initializers[i].stored.tensor.bytes));
    }
    tensors_.resize(model.initializers.size());
    for (int i = 0; i < Count(held); ++i) tensors_[held[i]] = held_filler.tensors()[i];
    for (int i = 0; i < Count(streamed); ++i) tensors_[streamed[i]] = streamed_filler.tensors()[i];
    for (const onnx::Initializer& each : model.initializers) is_fixed_.push_back(each.is_fixed);
    return absl::OkStatus();
  }

  // The bytes of a repeat need no memory.
  absl::StatusOr<Filler> FillerFor(const onnx::Model& model, const std::vector<int>& positions) {
    std::vector<DeviceTensor> tensors;
    tensors.reserve(positions.size());
    for (const int i : positions) {
      tensors.push_back({model.initializers[i].name, model.initializers[i].stored.tensor.type});
    }
    Filler filler(std::move(tensors), backend_.engine->device(), stats_);
    if (!is_repeat()) GW_RETURN_IF_ERROR(filler.StartStoring());
    return filler;
  }

  absl::Status Stream(Filler& filler) {
    for (bool has_more = true; has_more;) {
      GW_RETURN_IF_ERROR(filler.Add(std::exchange(unread_, {})));
      if (filler.is_full()) break;
      GW_ASSIGN_OR_RETURN(has_more, ReceiveChunk());
    }
    return filler.CheckFull();
  }

  absl::Status Commit(v1::ImportedModel& reply) const {
    if (is_repeat()) {
      return Failure(Reason::kOutcomeUnknown,
                     "the import has run, but its reply was forgotten while this copy arrived");
    }
    GW_RETURN_IF_ERROR(caller_.CheckPresent());
    GW_ASSIGN_OR_RETURN(const ParametersRef parameters,
                        AdoptParameters(tensors_, DecodeNames(header_.frozen()), is_fixed_));
    CallContext of_graph(backend_, caller_);
    CallContext of_parameters(backend_, caller_);
    // Names are locked in their order, so that no two imports wait for each other.
    std::pair first(&header_.graph_lifetime(), &of_graph);
    std::pair second(&header_.parameters_lifetime(), &of_parameters);
    if (second.first->name() < first.first->name()) std::swap(first, second);
    for (const auto& [lifetime, context] : {first, second}) {
      GW_RETURN_IF_ERROR(UseLifetime(*lifetime, /*can_open=*/false, *context));
    }
    GW_ASSIGN_OR_RETURN(*reply.mutable_graph(), of_graph.Keep(graph_));
    GW_ASSIGN_OR_RETURN(*reply.mutable_parameters(), of_parameters.Keep(parameters));
    Encode(*graph_, *reply.mutable_graph_info());
    Encode(*parameters->schema(), *parameters->Snapshot(), *reply.mutable_parameters_info());
    Encode(stats_, backend_.device_name, *reply.mutable_stats());
    of_graph.Commit();
    of_parameters.Commit();
    return absl::OkStatus();
  }

  v1::ImportOnnxHeader header_;
  const Receive<v1::ImportOnnxRequest> receive_;
  const Send<v1::ImportOnnxResponse> send_;
  Backend& backend_;
  const Caller& caller_;
  Fingerprinter work_;
  bool is_expected_ = false;  // By the request log.
  v1::ImportOnnxRequest message_;
  absl::string_view unread_;  // Of that message's chunk.

  std::shared_ptr<onnx::ModelSource> source_;  // Only of a graph that will be saved.
  GraphRef graph_;
  std::vector<DeviceTensor> tensors_;
  std::vector<bool> is_fixed_;
  CallStats stats_;
};

}  // namespace

absl::Status ImportOnnx(Receive<v1::ImportOnnxRequest> receive, Send<v1::ImportOnnxResponse> send,
                        Backend& backend, const Caller& caller) {
  v1::ImportOnnxRequest first;
  if (!receive(first) || !first.has_header()) {
    GW_RETURN_IF_ERROR(caller.CheckPresent());
    return InvalidRequest("an import starts with a header");
  }
  return OnnxImport(std::move(*first.mutable_header()), receive, send, backend, caller).Run();
}

}  // namespace gradwire::server
