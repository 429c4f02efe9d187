// Reductions, and the functions that normalise along axes.
#pragma once

#include <cstdint>
#include <optional>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

// What a reduction runs over.
struct Over {
  std::optional<Dims> axes;  // All of them where absent. May be negative.
  bool keep_dims = false;
};

Tensor Sum(const Tensor& x, const Over& over);
Tensor Prod(const Tensor& x, const Over& over);
Tensor Mean(const Tensor& x, const Over& over);
Tensor Max(const Tensor& x, const Over& over);
Tensor Min(const Tensor& x, const Over& over);
Tensor Any(const Tensor& x, const Over& over);
Tensor All(const Tensor& x, const Over& over);
// The position of the first extreme value, or of the first NaN. Over one axis, or all.
Tensor ArgMax(const Tensor& x, const Over& over);
Tensor ArgMin(const Tensor& x, const Over& over);
// These divide by the count less `ddof`.
Tensor Var(const Tensor& x, const Over& over, double ddof);
Tensor Std(const Tensor& x, const Over& over, double ddof);
// The 2-norm of the elements.
Tensor Norm(const Tensor& x, const Over& over);
// What to divide the float x by so that its squares stay in range: 1, unless it is huge or tiny.
Value ScaleForSquares(const Tensor& x, const Dims& axes);
Tensor LogSumExp(const Tensor& x, const Over& over);

// The result has the shape of x, whatever `over.keep_dims` is.
Tensor Softmax(const Tensor& x, const Over& over);
Tensor LogSoftmax(const Tensor& x, const Over& over);

}  // namespace gradwire::language
