// Client::ImportOnnx.
#include <optional>
#include <utility>
#include <vector>

#include "client/cpp/connection.h"
#include "client/cpp/model_files.h"
#include "client/cpp/reference.h"
#include "client/cpp/wire.h"
#include "gradwire/client.h"
#include "gradwire/v1/onnx.pb.h"

namespace gradwire::client {
namespace {

// A failure is of the files. Why a call has ended early, its own status says.
absl::Status SendRanges(const Connection& connection, const std::vector<FileRange>& ranges,
                        ImportCall& call) {
  Progress progress{.is_upload = true};
  for (const FileRange& range : ranges) progress.total_bytes += range.size_bytes;
  v1::ImportOnnxRequest message;
  bool is_open = true;
  for (const FileRange& range : ranges) {
    RETURN_IF_ERROR(ReadChunks(range, [&](absl::string_view chunk) {
      message.set_chunk(chunk.data(), chunk.size());
      is_open = call.Write(message);
      progress.done_bytes += std::ssize(chunk);
      if (is_open) connection.Report(progress);
      return is_open;
    }));
    if (!is_open) break;
  }
  return absl::OkStatus();
}

// Leaves the server's last word in `reply`.
absl::Status SendModel(const Connection& connection, const ModelFiles& files, ImportCall& call,
                       v1::ImportOnnxResponse& reply) {
  RETURN_IF_ERROR(SendRanges(connection, {files.model()}, call));
  if (!call.Read(reply) || !reply.has_wanted()) return absl::OkStatus();
  // All are checked before any is sent.
  std::vector<FileRange> ranges;
  for (const v1::ExternalRange& range : reply.wanted().ranges()) {
    ASSIGN_OR_RETURN(ranges.emplace_back(),
                     files.External(range.location(), range.offset_bytes(), range.size_bytes()));
  }
  RETURN_IF_ERROR(SendRanges(connection, ranges, call));
  call.Read(reply);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImportedModel> Client::ImportOnnx(const std::string& path,
                                                 const OnnxOptions& options) const {
  ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::At(path));
  Connection& connection = *connection_;
  v1::ImportOnnxRequest start;
  v1::ImportOnnxHeader& header = *start.mutable_header();
  header.set_model_size_bytes(files.model().size_bytes);
  header.set_then(options.then);
  Encode(options.frozen, *header.mutable_frozen());
  Encode(Naming{options.graph_name}, *header.mutable_graph_lifetime());
  Encode(Naming{options.parameters_name}, *header.mutable_parameters_lifetime());
  connection.CompleteLifetime(*header.mutable_graph_lifetime());
  connection.CompleteLifetime(*header.mutable_parameters_lifetime());

  v1::ImportOnnxResponse reply;
  RETURN_IF_ERROR(connection.Send(header, Effect::kChanges, [&](absl::Time deadline) {
    const std::unique_ptr<ImportCall> call = connection.channel().StartImport(deadline);
    reply.Clear();
    absl::Status sent;
    if (call->Write(start)) sent = SendModel(connection, files, *call, reply);
    if (sent.ok()) {
      call->CloseWrites();
    } else {
      call->Cancel();
    }
    for (v1::ImportOnnxResponse ignored; call->Read(ignored);) {
    }
    sent.Update(call->Finish());
    return sent;
  }));
  if (!reply.has_model()) return absl::DataLossError("the import ended without its result");
  const v1::ImportedModel& model = reply.model();
  return ImportedModel{
      Graph(Reference::To(connection, model.graph(), !options.graph_name.empty())),
      Parameters(Reference::To(connection, model.parameters(), !options.parameters_name.empty()))};
}

}  // namespace gradwire::client
