// What the derivatives of reductions and scatters need, in both modes.
#pragma once

#include "core/graph/graph.h"

namespace gradwire {

// x, and exactly 0 elsewhere.
Value OnlyWhere(Value condition, Value x);

// For each element, the product of the others over `axes`.
Value ProductOfOthers(Value x, const Dims& axes);

// Which elements a max or a min chose. They share its derivative evenly.
struct Ties {
  Value wins;
  Value count;  // Of the result's type.
};
Ties TiesOfReduce(Value extreme);

struct ScatterTies {
  Value base_wins;
  Value update_wins;
  Value count;  // Of the result's type.
};
ScatterTies TiesOfScatter(Value extreme);

}  // namespace gradwire
