// Objects to and from their files. docs/saved-state.md describes the format.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/engine/engine.h"
#include "server/state/files.h"
#include "server/state/manifest.h"
#include "server/state/moment.h"
#include "server/state/tensor_file.h"

namespace gradwire::server::state {

absl::StatusOr<StoredFile> WriteObject(const Path& path, const CapturedObject& captured,
                                       Device& device);

struct LoadedSet {
  SchemaRef schema;
  ParametersRef parameters;  // Null if they were released, or are damaged.
  std::string checksum;      // Of their file.
};

// What the objects that are read from one folder share.
struct Loaded {
  absl::flat_hash_map<int64_t, LoadedSet> sets;  // By ManifestEntry::set.
  LoadedBuffers buffers;
};

// Parameters must be read before what depends on them. Trusts nothing in the file.
absl::StatusOr<Object> ReadObject(const Path& folder, const ManifestEntry& entry, Engine& engine,
                                  Loaded& loaded);

// The names of tensors in the files. No two can be equal, whatever the parameters are called.
inline std::string DenseKey(absl::string_view name) { return absl::StrCat("dense/", name); }
inline std::string RowsKey(absl::string_view name, int part) {
  return absl::StrCat("rows/", part, "/", name);
}
inline std::string ValuesKey(absl::string_view name, int part) {
  return absl::StrCat("values/", part, "/", name);
}
inline std::string StateKey(absl::string_view name, absl::string_view state) {
  return absl::StrCat(name, ".", state);
}
inline std::string ExternalKey(absl::string_view range) { return absl::StrCat("external/", range); }

}  // namespace gradwire::server::state
