#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "core/graph/graph.h"
#include "core/sparsity/coloring.h"

namespace gradwire {

enum class PatternCheck : uint8_t {
  kNone,
  // Two random directions. It passes only a right pattern, but may fail one too: where a row holds
  // an infinity, or its terms cancel and leave mostly rounding errors.
  kQuick,
  // Each color again and again, with its lines scaled by random powers of two. Those scale rounding
  // errors exactly, so nothing but a missing entry makes a difference.
  kThorough,
};

// Checks a client's pattern with derivatives along more directions, the probes, which follow the
// colors. "Lines" and "crossings" are as in the planner. `tables` are a Compression's, in int64.
// Its methods may throw GraphError.
struct PatternChecker {
  int64_t ProbeCount() const;
  // The probe whose number, counted from 0, is the scalar `number`.
  Value Probe(Value number, absl::Span<const Value> tables) const;
  // The first crossing that fails, or else their count. `derivatives` has a row for each color and
  // each probe, and `entries` are the matrix's.
  Value FirstMismatch(Value derivatives, Value entries, absl::Span<const Value> tables) const;

  PatternCheck check = PatternCheck::kNone;
  sparsity::Side side = sparsity::Side::kColumns;
  int64_t color_count = 0;
  DType dtype = DType::kFloat32;  // Of the matrix.
  double rounding = 0;            // The unit of the relative errors that rounding may cause.
};

// PatternChecker::rounding, for the derivatives of `result`.
double RoundingOf(Value result);

}  // namespace gradwire
