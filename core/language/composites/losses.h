#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

enum class LossReduction : uint8_t { kMean, kSum, kNone };

// As in torch.nn.functional.
struct CrossEntropyOptions {
  LossReduction reduction = LossReduction::kMean;
  // A position with this label adds nothing, and doesn't count in the mean.
  int64_t ignore_index = -100;
  double label_smoothing = 0;
};

// Classes lie along the last axis of `logits`. `labels` are integers without that axis, or
// probabilities with it. A label that is out of range is reported at `place`.
Tensor CrossEntropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options,
                    absl::string_view place);

}  // namespace gradwire::language
