// Tensors of any size, in chunks.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "gradwire/graph.h"
#include "gradwire/sets.h"

namespace gradwire::client {

class Connection;

// gRPC's default limit on a message.
inline constexpr size_t kMessageBytes = size_t{4} << 20;
// The share of it that a request's tensors may take.
inline constexpr size_t kInlineBytes = kMessageBytes - (size_t{256} << 10);

// Of the bytes in one message of an upload.
inline constexpr size_t kChunkBytes = size_t{1} << 20;

// It wraps round for a shape that the server refuses anyway.
size_t SizeBytes(Dtype dtype, const Shape& shape);

// At least what the tensors take in a message.
size_t WireBytes(const NamedTensors& tensors);

// Makes a parameter set.
absl::StatusOr<Parameters> Upload(Connection& connection, const NamedTensors& tensors,
                                  const Names& frozen = {}, const std::string& name = "");

// Uploads the tensors among `bindings` and takes them out of it, except those that override, which
// a set cannot do. No value if there are none.
absl::StatusOr<std::optional<Parameters>> SendAhead(Connection& connection, Bindings& bindings);

// Whether the bindings' tensors are too large for one message.
bool NeedsSendingAhead(const Bindings& first, const Bindings& second = {});

// With `sparse`, an entry that the server holds by rows comes that way.
absl::StatusOr<GradientEntries> Download(const Set& set, const Names& names, bool sparse);

// Returns the names of the absent entries.
absl::StatusOr<Names> DownloadInto(const Set& set, const Destinations& destinations);

}  // namespace gradwire::client
