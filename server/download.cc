#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/fetch.h"
#include "server/call_context.h"
#include "server/messages.h"
#include "server/transfers.h"

namespace gradwire::server {
namespace {

// Well within the 4 MiB that clients accept by default, and small enough to stay in a cache.
constexpr int64_t kMessageBytes = 1 << 20;

// What is sent. Holding the buffers keeps them as they were when the call began.
struct Contents {
  v1::DownloadHeader state;  // With no tensors.
  std::vector<ExportedTensor> tensors;
};

absl::StatusOr<Contents> FindContents(const v1::DownloadRequest& request, CallContext& context) {
  GW_ASSIGN_OR_RETURN(const AnySet found, FindSet(request.set(), context));
  const SetSnapshot set = SetSnapshot::Of(found);
  Contents contents;
  if (set.parameters != nullptr) {
    contents.state.set_version(set.parameters->version);
  } else {
    Encode(set.gradients->contributions, *contents.state.mutable_contributions());
  }
  GW_ASSIGN_OR_RETURN(const auto positions, set.schema->Select(DecodeNames(request.names())));
  const SparseForm form = request.sparse() ? SparseForm::kRows : SparseForm::kWhole;
  GW_ASSIGN_OR_RETURN(contents.tensors,
                      Export(context.engine(), set, positions, form, context.stats()));
  return contents;
}

absl::Status SendHeaders(const Contents& contents, Send<v1::DownloadResponse> send) {
  v1::DownloadResponse message;
  v1::DownloadHeader& header = *message.mutable_header();
  header = contents.state;
  int64_t size_bytes = 0;
  for (const ExportedTensor& tensor : contents.tensors) {
    if (size_bytes > kMessageBytes) {
      if (!send(message)) return ClientHasGone();
      header.Clear();
      size_bytes = 0;
    }
    v1::TensorHeader& encoded = *header.add_tensors();
    encoded.set_name(tensor.name);
    encoded.set_dtype(EncodeDType(tensor.type.dtype));
    encoded.mutable_shape()->Add(tensor.type.shape.begin(), tensor.type.shape.end());
    encoded.set_absent(!tensor.entry.is_present());
    if (tensor.entry.is_sparse()) encoded.set_row_count(std::ssize(tensor.entry.rows->numbers));
    size_bytes += static_cast<int64_t>(encoded.ByteSizeLong());
  }
  return send(message) ? absl::OkStatus() : ClientHasGone();
}

// Packs bytes into full chunks, each one wait for the device however many tensors it has.
class ChunkWriter {
 public:
  ChunkWriter(Send<v1::DownloadResponse> send, CallContext& context)
      : send_(send), context_(context) {
    chunk_.resize(kMessageBytes);
  }

  // The first bytes of a buffer, which must live until the last Flush.
  absl::Status Add(const Buffer& buffer, int64_t size_bytes) {
    for (int64_t offset = 0; offset < size_bytes;) {
      GW_ASSIGN_OR_RETURN(const absl::Span<char> room, TakeRoom(size_bytes - offset));
      pieces_.push_back({&buffer, offset, room});
      offset += std::ssize(room);
    }
    return absl::OkStatus();
  }

  absl::Status Add(absl::string_view bytes) {
    while (!bytes.empty()) {
      GW_ASSIGN_OR_RETURN(const absl::Span<char> room, TakeRoom(std::ssize(bytes)));
      bytes.remove_prefix(bytes.copy(room.data(), room.size()));
    }
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (used_bytes_ == 0) return absl::OkStatus();
    GW_RETURN_IF_ERROR(DeviceFailure(context_.engine().device().Read(pieces_, context_.stats())));
    pieces_.clear();
    chunk_.resize(std::exchange(used_bytes_, 0));  // Only the last one shrinks.
    return send_(message_) ? absl::OkStatus() : ClientHasGone();
  }

 private:
  absl::StatusOr<absl::Span<char>> TakeRoom(int64_t wanted_bytes) {
    if (used_bytes_ == kMessageBytes) GW_RETURN_IF_ERROR(Flush());
    const absl::Span<char> room = absl::MakeSpan(chunk_).subspan(used_bytes_, wanted_bytes);
    used_bytes_ += std::ssize(room);
    return room;
  }

  const Send<v1::DownloadResponse> send_;
  CallContext& context_;
  v1::DownloadResponse message_;
  std::string& chunk_ = *message_.mutable_chunk();
  int64_t used_bytes_ = 0;
  std::vector<ReadPiece> pieces_;
};

absl::Status SendChunks(const Contents& contents, Send<v1::DownloadResponse> send,
                        CallContext& context) {
  ChunkWriter writer(send, context);
  for (auto [name, type, entry] : contents.tensors) {
    if (!entry.is_present()) continue;
    if (entry.is_sparse()) {
      GW_RETURN_IF_ERROR(writer.Add(BytesOf(entry.rows->numbers)));
      type.shape[0] = std::ssize(entry.rows->numbers);
    }
    GW_RETURN_IF_ERROR(writer.Add(*entry.values, type.size_bytes()));
  }
  return writer.Flush();
}

}  // namespace

absl::Status Download(const v1::DownloadRequest& request, Send<v1::DownloadResponse> send,
                      Backend& backend, const Caller& caller) {
  CallContext context(backend, caller);
  GW_RETURN_IF_ERROR(ReleaseObjects(request.release(), context));
  GW_ASSIGN_OR_RETURN(const Contents contents, FindContents(request, context));
  GW_RETURN_IF_ERROR(SendHeaders(contents, send));
  GW_RETURN_IF_ERROR(SendChunks(contents, send, context));

  v1::DownloadResponse last;
  Encode(context.stats(), backend.device_name, *last.mutable_stats());
  if (!send(last)) return ClientHasGone();
  context.Commit();
  return absl::OkStatus();
}

}  // namespace gradwire::server
