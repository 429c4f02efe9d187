#include "client/cpp/transfer.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/wire.h"
#include "gradwire/client.h"
#include "gradwire/v1/transfer.pb.h"

namespace gradwire::client {
namespace {

size_t WireBytes(const std::string& name, const Tensor& tensor) {
  constexpr size_t kOverheadBytes = 64;
  return kOverheadBytes + name.size() + tensor.bytes().size();
}

// The server sees only the total of the bytes, in which one tensor's excess can hide another's
// lack.
absl::Status CheckSize(const std::string& name, const Tensor& tensor) {
  if (tensor.bytes().size() == SizeBytes(tensor.dtype(), tensor.shape())) return absl::OkStatus();
  return Failure(absl::StatusCode::kInvalidArgument,
                 absl::StrCat("the ", tensor.bytes().size(), " bytes of '", absl::CEscape(name),
                              "' don't fit ", DtypeName(tensor.dtype()), "[",
                              absl::StrJoin(tensor.shape(), ", "), "]"),
                 "INVALID_TENSOR");
}

void WriteChunks(const Connection& connection, const NamedTensors& tensors,
                 Channel::UploadWriter write) {
  Progress progress{.is_upload = true};
  for (const auto& [name, tensor] : tensors) progress.total_bytes += std::ssize(tensor.bytes());
  v1::UploadRequest message;
  std::string& chunk = *message.mutable_chunk();
  const auto flush = [&] {
    if (!write(message)) return false;
    progress.done_bytes += std::ssize(chunk);
    connection.Report(progress);
    chunk.clear();
    return true;
  };
  for (const auto& [name, tensor] : tensors) {
    for (absl::string_view rest = tensor.bytes(); !rest.empty();) {
      const size_t count = std::min(rest.size(), kChunkBytes - chunk.size());
      chunk.append(rest.data(), count);
      rest.remove_prefix(count);
      if (chunk.size() == kChunkBytes && !flush()) return;
    }
  }
  if (!chunk.empty()) flush();
}

}  // namespace

size_t SizeBytes(Dtype dtype, const Shape& shape) {
  size_t size_bytes = ElementBytes(dtype);
  for (const int64_t extent : shape) size_bytes *= static_cast<size_t>(extent);
  return size_bytes;
}

size_t WireBytes(const NamedTensors& tensors) {
  size_t total = 0;
  for (const auto& [name, tensor] : tensors) total += WireBytes(name, tensor);
  return total;
}

absl::StatusOr<Parameters> Upload(Connection& connection, const NamedTensors& tensors,
                                  const Names& frozen, const std::string& name) {
  v1::UploadRequest start;
  v1::UploadHeader& header = *start.mutable_header();
  for (const auto& [tensor_name, tensor] : tensors) {
    RETURN_IF_ERROR(CheckSize(tensor_name, tensor));
    v1::TensorHeader& message = *header.add_tensors();
    message.set_name(tensor_name);
    message.set_dtype(static_cast<v1::Dtype>(tensor.dtype()));
    message.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }
  Encode(frozen, *header.mutable_frozen());
  Encode(Naming{name}, *header.mutable_lifetime());

  const auto send = [&](Channel::UploadWriter write) {
    if (write(start)) WriteChunks(connection, tensors, write);
  };
  v1::UploadResponse response;
  RETURN_IF_ERROR(connection.Send(header, Effect::kChanges, [&](absl::Time deadline) {
    return connection.channel().Upload(send, response, deadline);
  }));
  return Parameters(Reference::To(connection, response.parameters(), !name.empty()));
}

absl::StatusOr<std::optional<Parameters>> SendAhead(Connection& connection, Bindings& bindings) {
  NamedTensors tensors;
  std::vector<Binding> rest;
  for (Binding& binding : bindings.list) {
    if (const auto* tensor = std::get_if<Tensor>(&binding.value); tensor && !binding.overrides) {
      tensors.emplace_back(binding.name, *tensor);
    } else {
      rest.push_back(std::move(binding));
    }
  }
  bindings.list = std::move(rest);
  if (tensors.empty()) return std::nullopt;
  return Upload(connection, tensors);
}

bool NeedsSendingAhead(const Bindings& first, const Bindings& second) {
  size_t total = 0;
  for (const Bindings* bindings : {&first, &second}) {
    for (const Binding& binding : bindings->list) {
      const auto* tensor = std::get_if<Tensor>(&binding.value);
      if (tensor != nullptr) total += WireBytes(binding.name, *tensor);
    }
  }
  return total > kInlineBytes;
}

}  // namespace gradwire::client
