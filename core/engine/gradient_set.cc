#include "core/engine/gradient_set.h"

#include <algorithm>
#include <string>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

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
  // Adding a set to itself doubles the count, so a short loop could overflow it.
  constexpr int64_t kMaxCount = int64_t{1} << 61;
  count = std::min(count + other.count, kMaxCount);
  return *this;
}

absl::Status Contributions::CheckNotEmpty() const {
  if (count > 0) return absl::OkStatus();
  return Failure(Reason::kEmptyGradients,
                 "the gradient set is empty: no gradient with a weight above 0 has been added to "
                 "it since it was created or cleared");
}

absl::StatusOr<double> Contributions::Divisor() const {
  GW_RETURN_IF_ERROR(CheckNotEmpty());
  if (weight.value_or(0) > 0) return *weight;
  return Failure(Reason::kNoWeight,
                 weight ? "the gradient set has a weight of 0" : "the gradient set has no weight",
                 ", so it cannot be averaged: give it a weight when combining it");
}

absl::Status GradientSet::CheckBelongsTo(const Schema& expected) const {
  if (schema_.get() == &expected) return absl::OkStatus();
  return Failure(Reason::kParametersMismatch, "the gradient set belongs to different parameters: ",
                 FirstDifference(*schema_, expected));
}

GradientsRef NewAccumulator(const ParameterSet& parameters) {
  return std::make_shared<GradientSet>(parameters.schema(),
                                       GradientState::Empty(*parameters.schema()));
}

void Clear(const GradientsRef& gradients, Transaction& transaction) {
  transaction.Lock({gradients});
  transaction.Stage(*gradients, GradientState::Empty(*gradients->schema()));
}

}  // namespace gradwire
