// Decides which entries of several sets belong together.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/schema.h"

namespace gradwire {

enum class Match : uint8_t { kIdentity, kName };
enum class Join : uint8_t { kExact, kUnion, kIntersection };

struct AlignOptions {
  Match match = Match::kIdentity;
  Join join = Join::kExact;
  Names names;  // None means all.
};

struct NamedSchema {
  absl::string_view name;  // The operand's.
  SchemaRef schema;
};

struct Alignment {
  static constexpr int kLacking = -1;

  // A float parameter that was selected, and that the join keeps.
  struct Row {
    int position = 0;                    // In `schema`.
    absl::InlinedVector<int, 4> places;  // Its position in each set, or kLacking.
  };

  // The first set's, followed by the rows that a union adds. One of those whose name is taken is
  // called `operand.name`.
  SchemaRef schema;
  std::vector<Row> rows;  // In the schema's order.
};

// There is at least one set. Only the selected parameters have to match.
absl::StatusOr<Alignment> Align(absl::Span<const NamedSchema> sets, const AlignOptions& options);

}  // namespace gradwire
