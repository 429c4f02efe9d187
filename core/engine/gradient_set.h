#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/parameter_set.h"
#include "core/engine/transaction.h"
#include "core/sets/entry.h"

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

  bool operator==(const Contributions&) const = default;
  Contributions& operator+=(const Contributions& other);
  // The sum of so many copies.
  Contributions Times(double copies) const;

  // The weight, where there is something to average and the weight is above 0.
  absl::StatusOr<double> Divisor() const;
  absl::Status CheckNotEmpty() const;
  absl::Status CheckHasWeight(absl::string_view set = "the gradient set") const;
};

struct GradientState {
  std::vector<Entry> entries;  // In the schema's order.
  Contributions contributions;

  static GradientState Empty(const Schema& schema) {
    return {.entries = std::vector<Entry>(schema.size())};
  }
};

// An all-reduce that a set has been through.
struct GroupSum {
  std::weak_ptr<const GradientState> state;  // That it left.
  std::string collective;
  std::string meeting;  // The same on all the ranks that finished it, and on no other sum.
  std::vector<Contributions> shares;  // By rank.
};

// Gradients of one parameter set, or of a union. It doesn't keep the parameters' values alive.
class GradientSet : public Shared<GradientState> {
 public:
  GradientSet(const ParametersRef& parameters, GradientState state,
              std::optional<int64_t> max_staleness = std::nullopt)
      : GradientSet(parameters->schema(), parameters, std::move(state), max_staleness) {}
  GradientSet(SchemaRef schema, const ParametersRef& parameters, GradientState state,
              std::optional<int64_t> max_staleness = std::nullopt)
      : Shared(std::move(state)),
        schema_(std::move(schema)),
        parameters_(parameters),
        max_staleness_(max_staleness) {}

  const SchemaRef& schema() const { return schema_; }
  // Null for a union, and once they have been released.
  ParametersRef parameters() const { return parameters_.lock(); }
  std::optional<int64_t> max_staleness() const { return max_staleness_; }

  // The parameters' version. Without them, the newest that this has seen.
  int64_t LatestVersion() const;

  // kParametersMismatch, naming the difference, unless these are gradients of `expected`'s set.
  absl::Status CheckBelongsTo(const Schema& expected) const;
  // kStaleGradient if `added` is too far behind the parameters to be added now.
  absl::Status CheckFresh(const Contributions& added) const;

  // For the transaction that has locked this.
  GroupSum& last_group_sum() { return last_group_sum_; }

 private:
  const SchemaRef schema_;
  const std::weak_ptr<ParameterSet> parameters_;
  const std::optional<int64_t> max_staleness_;
  GroupSum last_group_sum_;
};

using GradientsRef = std::shared_ptr<GradientSet>;

inline TensorType GradientType(const TensorType& parameter) {
  return {ComputeType(parameter.dtype), parameter.shape};
}

absl::StatusOr<GradientsRef> NewAccumulator(const ParametersRef& parameters,
                                            std::optional<int64_t> max_staleness = std::nullopt);
void Clear(const GradientsRef& gradients, Transaction& transaction);

}  // namespace gradwire
