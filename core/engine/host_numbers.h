// Numbers that change from call to call, such as weights. They reach a plan as two host
// vectors, one of each float compute type, so they are no part of its key and travel together.
#pragma once

#include <cstddef>

#include "absl/container/inlined_vector.h"
#include "core/device/device.h"
#include "core/engine/tensors.h"
#include "core/graph/graph.h"
#include "core/graph/primitives.h"

namespace gradwire {

// The values, for one run.
class HostNumbers {
 public:
  void Add(double number) {
    doubles_.push_back(number);
    floats_.push_back(static_cast<float>(number));
  }

  int size() const { return static_cast<int>(doubles_.size()); }

  // Views, valid until the next Add.
  Argument doubles() const { return BytesOf(doubles_); }
  Argument floats() const { return BytesOf(floats_); }

 private:
  absl::InlinedVector<double, 4> doubles_;
  absl::InlinedVector<float, 4> floats_;
};

// The same numbers in a graph: the inputs for doubles() and for floats().
struct NumberInputs {
  // A scalar of float32 or float64.
  Value Get(int index, DType dtype) const {
    const Value numbers = dtype == DType::kFloat64 ? doubles : floats;
    return Reshape(Slice(numbers, {.starts = {index}, .steps = {1}}, {1}), {});
  }

  Value doubles;
  Value floats;
};

}  // namespace gradwire
