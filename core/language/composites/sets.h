// Functions of whole sets. A set expression is unrolled for one parameter's entries at a time, so
// what spans the set is an input of that graph, listed in `links` for the caller to connect.
#pragma once

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "core/language/composites/tensor.h"
#include "core/language/program.h"

namespace gradwire::language {

// Where a set function is called.
struct SetSite {
  SetLinks& links;
  std::string place;
};

// These give weak floats, and add up in float64.
Tensor Total(const SetSite& site, const Tensor& x);
Tensor GlobalMax(const SetSite& site, const Tensor& x);
Tensor GlobalDot(const SetSite& site, const Tensor& a, const Tensor& b);
// Overflows only where the norm itself doesn't fit a float64.
Tensor GlobalNorm(const SetSite& site, const Tensor& x);
// 0 where either is all zeros.
Tensor Cosine(const SetSite& site, const Tensor& a, const Tensor& b);
Tensor Gram(const SetSite& site, absl::Span<const Tensor> sets);

Tensor ClipByGlobalNorm(const SetSite& site, const Tensor& x, const Tensor& limit);
// The sum of the sets, each less its projections on the others that it opposes, in their order.
Tensor PcGrad(const SetSite& site, absl::Span<const Tensor> sets);
// The mean of each element's values, without the `trim` lowest and the `trim` highest.
Tensor TrimmedMean(absl::Span<const Tensor> sets, int64_t trim);
// In pairs, which keeps the rounding error and the depth of the graph low. There is at least one.
Tensor AddAll(absl::Span<const Tensor> terms);

}  // namespace gradwire::language
