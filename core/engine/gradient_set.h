#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/parameter_set.h"
#include "core/engine/transaction.h"

namespace gradwire {

// What a gradient set is the sum of.
struct Contributions {
  std::optional<double> weight = 0;  // Nothing where the set has no meaningful total.
  int64_t count = 0;
  // Of the parameters that the gradients came from. They mean nothing while `count` is 0.
  int64_t oldest_version = 0;
  int64_t newest_version = 0;

  static Contributions OfOneGradient(double weight, int64_t version) {
    return {.weight = weight, .count = 1, .oldest_version = version, .newest_version = version};
  }

  Contributions& operator+=(const Contributions& other);

  // The weight, where there is something to average and the weight is above 0.
  absl::StatusOr<double> Divisor() const;
  absl::Status CheckNotEmpty() const;
};

struct GradientState {
  std::vector<BufferRef> entries;  // In the schema's order. Null means absent.
  Contributions contributions;

  static GradientState Empty(const Schema& schema) {
    return {.entries = std::vector<BufferRef>(schema.size())};
  }
};

// Gradients of one parameter set. It shares the set's schema, and doesn't keep its values alive.
class GradientSet : public Shared<GradientState> {
 public:
  GradientSet(std::shared_ptr<const Schema> schema, GradientState state)
      : Shared(std::move(state)), schema_(std::move(schema)) {}

  const std::shared_ptr<const Schema>& schema() const { return schema_; }

  // kParametersMismatch, naming the difference, unless these are gradients of `expected`'s set.
  absl::Status CheckBelongsTo(const Schema& expected) const;

 private:
  const std::shared_ptr<const Schema> schema_;
};

using GradientsRef = std::shared_ptr<GradientSet>;

inline TensorType GradientType(const TensorType& parameter) {
  return {ComputeType(parameter.dtype), parameter.shape};
}

GradientsRef NewAccumulator(const ParameterSet& parameters);
void Clear(const GradientsRef& gradients, Transaction& transaction);

}  // namespace gradwire
