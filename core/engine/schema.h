#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/math.h"
#include "core/tensor/shape.h"

namespace gradwire {

using Names = std::vector<absl::string_view>;

// The names, types and identities of one set's tensors. Immutable. Neither equal names nor equal
// values make two parameters the same.
class Schema {
 public:
  struct Entry {
    std::string name;
    TensorType type;
  };
  // Saved state keeps these, so no two runs of the server give out the same.
  using Identity = int64_t;

  // Refuses bad and repeated names. Without `identities` the entries are new parameters.
  // Only a schema that was saved is given its `id`.
  static absl::StatusOr<std::shared_ptr<const Schema>> Create(std::vector<Entry> entries,
                                                              std::vector<Identity> identities = {},
                                                              std::vector<bool> fixed = {},
                                                              std::optional<Identity> id = {});

  Identity id() const { return id_; }  // Of the schema itself.
  int size() const { return Count(entries_); }
  const Entry& operator[](int position) const { return entries_[position]; }
  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<Identity>& identities() const { return identities_; }
  // A tensor such as a running statistic starts frozen, and only its own name unfreezes it.
  const std::vector<bool>& fixed() const { return fixed_; }

  absl::StatusOr<int> Find(absl::string_view name) const;
  // The distinct positions that names and patterns with `*` and `?` stand for, in their order. Each
  // must match. A tensor's own name is never a pattern. No names means all.
  absl::StatusOr<std::vector<int>> Select(const Names& names) const;
  // The same among the float tensors. Naming another one is an error.
  absl::StatusOr<std::vector<int>> SelectFloats(const Names& names) const;

  // For plans' keys: equal for schemas with the same names and types in the same order.
  const std::string& signature() const { return signature_; }

  // Roughly the host's memory that a set of these tensors holds, with this description.
  int64_t footprint_bytes() const { return 256 * int64_t{size()} + 2 * std::ssize(signature_); }

 private:
  Schema() = default;

  absl::StatusOr<std::vector<int>> Select(const Names& names, bool only_floats) const;
  std::string ListNames() const;

  Identity id_ = 0;
  std::vector<Entry> entries_;
  std::vector<Identity> identities_;
  std::vector<bool> fixed_;
  absl::flat_hash_map<absl::string_view, int> positions_;
  std::string signature_;
};

using SchemaRef = std::shared_ptr<const Schema>;

}  // namespace gradwire
