// Client::Combine and Client::Measure, for code that has a set and no client.
#pragma once

#include "absl/status/statusor.h"
#include "gradwire/algebra.h"

namespace gradwire::client {

class Connection;

// Fails unless `gives_gradients` is right about the result.
absl::StatusOr<Handle> Combine(Connection& connection, const Expression& expression,
                               const CombineOptions& options, bool gives_gradients);

absl::StatusOr<Measurement> Measure(Connection& connection, const Expression& expression,
                                    const MeasureOptions& options);

}  // namespace gradwire::client
