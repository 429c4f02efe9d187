#include <optional>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/call_context.h"
#include "server/calls.h"
#include "server/filler.h"
#include "server/lifetimes.h"
#include "server/messages.h"
#include "server/transfers.h"

namespace gradwire::server {
namespace {

// Without their buffers.
absl::StatusOr<std::vector<DeviceTensor>> DecodeTensors(const v1::UploadHeader& header) {
  std::vector<DeviceTensor> tensors;
  for (const v1::TensorHeader& tensor : header.tensors()) {
    if (tensor.absent() || tensor.has_row_count()) {
      return InvalidRequest("tensor ", Quote(tensor.name()),
                            ": `absent` and `row_count` are for downloads only");
    }
    absl::StatusOr<TensorType> type = DecodeType(tensor.dtype(), tensor.shape());
    if (!type.ok()) {
      return Failure(Reason::kInvalidTensor, "tensor ", Quote(tensor.name()), ": ",
                     type.status().message());
    }
    tensors.push_back({.name = tensor.name(), .type = *std::move(type)});
  }
  return tensors;
}

// Neither the request id nor the name is held while the bytes arrive. Otherwise a copy on a dead
// connection would block the retry that replaces it.
class UploadCall {
 public:
  UploadCall(v1::UploadHeader header, std::vector<DeviceTensor> tensors, Backend& backend,
             const Caller& caller)
      : header_(std::move(header)),
        filler_(std::move(tensors), backend.engine->device(), stats_),
        backend_(backend),
        caller_(caller) {}

  ~UploadCall() {
    caller_.NoteCost(stats_);
    if (is_expected_) backend_.requests.StopExpecting(header_.request_id());
  }

  absl::Status Run(Receive<v1::UploadRequest> receive, v1::UploadResponse& reply) {
    GW_RETURN_IF_ERROR(Start());
    GW_RETURN_IF_ERROR(ReceiveChunks(receive));
    if (!header_.has_request_id()) return Commit(reply);
    GW_ASSIGN_OR_RETURN(const RequestLog::Outcome outcome,
                        backend_.requests.RunOnce({header_.request_id(), work_.Finish()}, caller_,
                                                  reply, [&] { return Commit(reply); }));
    if (outcome == RequestLog::Outcome::kRan) return absl::OkStatus();
    return ReleaseNow(header_.release(), backend_, caller_);
  }

 private:
  // Refuses what can be refused already. The bytes of a repeat, or for a set that is only opened,
  // need no memory.
  absl::Status Start() {
    v1::UploadResponse trial;
    const absl::Status valid = [&] {
      CallContext never_committed(backend_, caller_);
      return Prepare(trial, never_committed);
    }();
    // After the trial, which fails if an earlier copy has just taken the name.
    if (header_.has_request_id()) {
      work_.AddWork(header_);
      GW_ASSIGN_OR_RETURN(is_expected_,
                          backend_.requests.ExpectIfNew(header_.request_id(), caller_));
      if (is_repeat()) return absl::OkStatus();
    }
    GW_RETURN_IF_ERROR(valid);
    return trial.opened() ? absl::OkStatus() : filler_.StartStoring();
  }

  absl::Status ReceiveChunks(Receive<v1::UploadRequest> receive) {
    for (v1::UploadRequest message; receive(message);) {
      if (!message.has_chunk()) return InvalidRequest("after the header, each message is a chunk");
      if (header_.lifetime().has_lease() && !is_repeat()) {  // Renews it.
        GW_RETURN_IF_ERROR(backend_.handles.Find<Lease>(header_.lifetime().lease()).status());
      }
      if (header_.has_request_id()) work_.AddBytes(message.chunk());
      GW_RETURN_IF_ERROR(filler_.Add(message.chunk()));
    }
    GW_RETURN_IF_ERROR(caller_.CheckPresent());
    return filler_.CheckFull();
  }

  absl::Status Prepare(v1::UploadResponse& reply, CallContext& context) const {
    GW_RETURN_IF_ERROR(UseLifetime(header_.lifetime(), /*can_open=*/true, context));
    GW_RETURN_IF_ERROR(ReleaseObjects(header_.release(), context));
    GW_ASSIGN_OR_RETURN(ParametersRef parameters,
                        AdoptParameters(filler_.tensors(), DecodeNames(header_.frozen())));
    GW_ASSIGN_OR_RETURN(*reply.mutable_parameters(), context.Keep(parameters));
    GW_RETURN_IF_ERROR(CheckNamedObject(context));
    if (context.opened()) parameters = std::get<ParametersRef>(context.opened()->object);
    reply.set_opened(context.opened().has_value());
    Encode(*parameters->schema(), *parameters->Snapshot(), *reply.mutable_info());
    Encode(stats_, backend_.device_name, *reply.mutable_stats());
    return absl::OkStatus();
  }

  absl::Status Commit(v1::UploadResponse& reply) const {
    if (is_repeat()) {
      return Failure(Reason::kOutcomeUnknown,
                     "the upload has run, but its reply was forgotten while this copy arrived");
    }
    CallContext context(backend_, caller_);
    GW_RETURN_IF_ERROR(Prepare(reply, context));
    if (!filler_.storing() && !reply.opened()) {
      return Failure(Reason::kNameNotFound, "the object named ", Quote(context.name()),
                     " was released while this upload was opening it: upload again");
    }
    context.Commit();
    return absl::OkStatus();
  }

  bool is_repeat() const { return header_.has_request_id() && !is_expected_; }

  v1::UploadHeader header_;
  CallStats stats_;
  Filler filler_;
  Backend& backend_;
  const Caller& caller_;
  Fingerprinter work_;
  bool is_expected_ = false;  // By the request log.
};

}  // namespace

absl::Status Upload(Receive<v1::UploadRequest> receive, v1::UploadResponse& reply, Backend& backend,
                    const Caller& caller) {
  v1::UploadRequest first;
  if (!receive(first) || !first.has_header()) {
    GW_RETURN_IF_ERROR(caller.CheckPresent());
    return InvalidRequest("an upload starts with a header");
  }
  GW_ASSIGN_OR_RETURN(std::vector<DeviceTensor> tensors, DecodeTensors(first.header()));
  return UploadCall(std::move(*first.mutable_header()), std::move(tensors), backend, caller)
      .Run(receive, reply);
}

}  // namespace gradwire::server
