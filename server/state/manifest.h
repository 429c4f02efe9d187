// The list of what one save of one tenant holds, and the names of its files.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/state/files.h"

namespace gradwire::server::state {

inline constexpr int kFormatVersion = 1;

// In the order in which they are saved and loaded.
enum class Kind : uint8_t { kParameters, kGraph, kGradients, kOptimizer };

struct ManifestEntry {
  Kind kind = Kind::kParameters;
  std::string name;  // Empty for released parameters that an optimizer keeps alive.
  int64_t set = 0;   // The id of the schema, which ties an object to its parameters.
  StoredFile file;
  std::string parameters_checksum;  // Of an optimizer: that of its parameters' file in this save.

  bool operator==(const ManifestEntry&) const = default;
};

struct Manifest {
  std::vector<ManifestEntry> objects;
  // Damaged files that no name stands for. They stay until an operator removes them.
  std::vector<std::string> set_aside;

  bool operator==(const Manifest&) const = default;
};

std::string EncodeManifest(const Manifest& manifest);
// UNIMPLEMENTED for a newer format, and otherwise kDamagedState.
absl::StatusOr<Manifest> DecodeManifest(absl::string_view text);

// Each attempt at a save is a new generation, and starts its files' names with that number. So no
// file is ever written twice.
std::string ObjectFileName(int64_t generation, int index, Kind kind);
// There are two copies, so that one bad sector doesn't lose every object.
std::array<std::string, 2> ManifestFileNames(int64_t generation);
std::string DraftFileName(int64_t generation);
// Nothing for a name that the server would not have given.
std::optional<int64_t> GenerationOf(absl::string_view file_name);

}  // namespace gradwire::server::state
