#include "core/engine/gradient_set.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

// Adding a set to itself doubles the count, so a short loop could overflow it.
constexpr int64_t kMaxCount = int64_t{1} << 61;

std::string Describe(const Schema& schema, int position) {
  if (position >= schema.size()) return "nothing";
  return absl::StrCat(Quote(schema[position].name), " of ", schema[position].type.ToString());
}

std::string FirstDifference(const Schema& found, const Schema& expected) {
  for (int i = 0; i < std::max(found.size(), expected.size()); ++i) {
    if (Describe(found, i) != Describe(expected, i)) {
      return absl::StrCat("it has ", Describe(found, i), " where ", Describe(expected, i),
                          " is expected");
    }
  }
  return "the names and shapes agree, but parameters match by identity";
}

}  // namespace

Contributions& Contributions::operator+=(const Contributions& other) {
  weight = weight && other.weight ? std::optional(*weight + *other.weight) : std::nullopt;
  if (other.count == 0) return *this;
  oldest_version =
      count == 0 ? other.oldest_version : std::min(oldest_version, other.oldest_version);
  newest_version =
      count == 0 ? other.newest_version : std::max(newest_version, other.newest_version);
  count = std::min(count + other.count, kMaxCount);
  return *this;
}

absl::Status Contributions::CheckNotEmpty() const {
  if (count > 0) return absl::OkStatus();
  return Failure(Reason::kEmptyGradients,
                 "the gradient set is empty: no gradient with a weight above 0 has been added to "
                 "it since it was created or cleared");
}

Contributions Contributions::Times(double copies) const {
  Contributions sum = *this;
  if (weight) sum.weight = *weight * copies;
  if (count > 0) {
    sum.count =
        static_cast<int64_t>(std::min<double>(static_cast<double>(count) * copies, kMaxCount));
  }
  return sum;
}

absl::Status Contributions::CheckHasWeight(absl::string_view set) const {
  if (weight) return absl::OkStatus();
  return Failure(Reason::kNoWeight, set, " has no weight: give it one when combining it");
}

absl::StatusOr<double> Contributions::Divisor() const {
  GW_RETURN_IF_ERROR(CheckNotEmpty());
  GW_RETURN_IF_ERROR(CheckHasWeight());
  if (*weight > 0 && std::isfinite(*weight)) return *weight;
  return Failure(Reason::kNoWeight, "the gradient set has a weight of ", *weight,
                 ", so it cannot be averaged");
}

int64_t GradientSet::LatestVersion() const {
  const ParametersRef alive = parameters();
  return alive ? alive->Snapshot()->version : Snapshot()->contributions.newest_version;
}

absl::Status GradientSet::CheckFresh(const Contributions& added) const {
  if (!max_staleness_ || added.count == 0) return absl::OkStatus();
  const int64_t latest = LatestVersion();
  if (latest - added.oldest_version <= *max_staleness_) return absl::OkStatus();
  return Failure(Reason::kStaleGradient, "the gradient is stale: it is from version ",
                 added.oldest_version, " of the parameters, they are at ", latest,
                 ", and the accumulator's max_staleness is ", *max_staleness_);
}

absl::Status GradientSet::CheckBelongsTo(const Schema& expected) const {
  if (schema_.get() == &expected) return absl::OkStatus();
  return Failure(Reason::kParametersMismatch, "the gradient set belongs to different parameters: ",
                 FirstDifference(*schema_, expected));
}

absl::StatusOr<GradientsRef> NewAccumulator(const ParametersRef& parameters,
                                            std::optional<int64_t> max_staleness) {
  if (max_staleness.value_or(0) < 0) {
    return InvalidRequest("max_staleness must be at least 0, but is ", *max_staleness);
  }
  return std::make_shared<GradientSet>(parameters, GradientState::Empty(*parameters->schema()),
                                       max_staleness);
}

void Clear(const GradientsRef& gradients, Transaction& transaction) {
  transaction.Lock({gradients});
  transaction.Stage(*gradients, GradientState::Empty(*gradients->schema()));
}

}  // namespace gradwire
