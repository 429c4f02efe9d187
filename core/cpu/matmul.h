#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "core/compiler/plan.h"
#include "core/cpu/product_parts.h"

namespace gradwire::cpu {

// oneDNN generates its code on first use, which takes far longer than most calls do.
void WarmUpMatmul();

// A matrix product cut into parts, each of which a library computes on one thread.
class Matmul {
 public:
  Matmul(const MatmulCall& call, int threads)
      : call_(call), parts_(call.batch, call.m, call.n, call.k, threads) {}

  double work() const { return parts_.work(); }
  int parts() const { return parts_.count(); }

  // `buffers` has an address for each of the plan's. Other parts may run at the same time.
  absl::Status RunPart(int part, std::byte* const* buffers) const;

 private:
  MatmulCall call_;
  ProductParts parts_;
};

}  // namespace gradwire::cpu
