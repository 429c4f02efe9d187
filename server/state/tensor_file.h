// One object's file: safetensors, with a description in its metadata. The device's tensors pass
// through the host a chunk at a time.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/device/device.h"
#include "core/engine/errors.h"
#include "core/engine/tensors.h"
#include "server/state/files.h"

namespace gradwire::server::state {

using Json = nlohmann::json;

template <typename... Parts>
absl::Status Damaged(const Parts&... parts) {
  return Failure(Reason::kDamagedState, parts...);
}

// The same inside a description as in the file's own table. Decoding throws on JSON of another
// form.
Json EncodeType(const TensorType& type);
absl::StatusOr<TensorType> DecodeType(const Json& encoded);

using TensorViews = std::map<std::string, TensorView>;

// Creates and syncs the file. A failure may leave part of it.
absl::StatusOr<StoredFile> WriteTensorFile(const Path& path, const Json& description,
                                           const TensorViews& tensors, Device& device);

struct LoadedTensor {
  TensorType type;
  // One of the two holds it.
  BufferRef buffer;
  std::string bytes;
};

struct TensorFile {
  Json description;
  std::map<std::string, LoadedTensor> tensors;
};

// By the checksum of their bytes. Equal tensors share a buffer, as a clone's did when it was saved,
// so that what fitted the memory then fits it again.
using LoadedBuffers = std::map<std::string, std::weak_ptr<const Buffer>>;

// Succeeds only if the file is all that `expected` says. Throws on JSON of another form.
absl::StatusOr<TensorFile> ReadTensorFile(const Path& folder, const StoredFile& expected,
                                          absl::FunctionRef<bool(absl::string_view)> stays_on_host,
                                          Device& device, LoadedBuffers& buffers);

}  // namespace gradwire::server::state
