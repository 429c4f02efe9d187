// Reading and writing by index. An index that is out of range when the graph runs is reported at
// `place`, such as "line 3, column 9".
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/composites/selection.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

// x[items]
Tensor Index(const Tensor& x, absl::Span<const IndexItem> items, absl::string_view place);
Tensor Take(const Tensor& x, const Tensor& indices, int64_t axis, absl::string_view place);
Tensor TakeAlongAxis(const Tensor& x, const Tensor& indices, int64_t axis, absl::string_view place);
// Adds a last axis of size `classes`.
Tensor OneHot(const Tensor& indices, int64_t classes, ElementType type, absl::string_view place);

// How a written value meets the one in its place. Of several that kSet writes, the last wins.
enum class Write : uint8_t { kSet, kAdd, kMax, kMin };

// x.at[items].set(values) and its kin.
Tensor Update(const Tensor& x, absl::Span<const IndexItem> items, Write write, const Tensor& values,
              absl::string_view place);

}  // namespace gradwire::language
