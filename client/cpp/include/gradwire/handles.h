// Parameters, gradient sets and optimizers, which live on the server.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

class Connection;

// What a call cost.
struct Stats {
  int64_t launches = 0;
  int64_t transfers = 0;
  int64_t host_waits = 0;
  double queue_seconds = 0;
  double compile_seconds = 0;
  double compute_seconds = 0;
  std::string device;
};

// Refers to an object on the server. Copies refer to the same object. When the last one is gone,
// the connection's next call releases the object, at no extra round trip. Thread-safe.
class Handle {
 public:
  // Takes ownership of `id`. Handles come from the calls of Client and Graph.
  Handle(std::shared_ptr<Connection> connection, std::string id);

  // The handle on the wire.
  const std::string& id() const;

  // Releases the object now. Any later use of it is NOT_FOUND; releasing again is harmless.
  absl::Status Release() const;

 protected:
  const std::shared_ptr<Connection>& connection() const;

 private:
  struct Owner;
  std::shared_ptr<const Owner> owner_;
};

// What a gradient set is the sum of.
struct Contributions {
  // The total weight, by which a mean divides. Some sets have none, such as `a - b`.
  std::optional<double> weight;
  int64_t count = 0;
};

// For each parameter of one set, a gradient or nothing.
class GradientSet : public Handle {
 public:
  struct Term;

  using Handle::Handle;

  // The sum of scaled sets of the same parameters, in one call.
  static absl::StatusOr<GradientSet> Sum(const std::vector<Term>& terms);

  // A new set: this one divided by its total weight.
  absl::StatusOr<GradientSet> Mean() const;

  // These change the set in place.
  absl::Status Add(const GradientSet& other, double factor = 1) const;
  absl::Status Scale(double factor) const;
  absl::Status Clear() const;

  // The weighted sums for `names`, or for every parameter.
  absl::StatusOr<GradientMap> Fetch(const std::vector<std::string>& names = {}) const;
  absl::StatusOr<Contributions> Describe() const;
};

struct GradientSet::Term {
  GradientSet gradients;
  double factor = 1;
};

absl::StatusOr<GradientSet> operator+(const GradientSet& a, const GradientSet& b);
absl::StatusOr<GradientSet> operator-(const GradientSet& a, const GradientSet& b);
absl::StatusOr<GradientSet> operator*(double factor, const GradientSet& gradients);

// The rules and their defaults are those of torch.optim.
struct Sgd {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

struct AdamW {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

struct StepOptions {
  // Divides the gradients by their total weight first.
  bool average = false;
  // Empties the gradient set afterwards.
  bool clear = false;
  // For this step alone.
  std::optional<double> learning_rate;
};

struct StepResult {
  // Of the parameters, after the step.
  int64_t version = 0;
  Contributions contributions;
  Stats stats;
};

class Optimizer : public Handle {
 public:
  using Handle::Handle;

  // Changes the parameters that have a gradient and aren't frozen.
  absl::StatusOr<StepResult> Step(const GradientSet& gradients,
                                  const StepOptions& options = {}) const;
};

// Named tensors on the server's device: a model's parameters, a data set or kept outputs.
class Parameters : public Handle {
 public:
  using Handle::Handle;

  // The values of `names`, or of every tensor, all of one version.
  absl::StatusOr<TensorMap> Fetch(const std::vector<std::string>& names = {}) const;

  // Freezes or unfreezes `names`, or every float tensor.
  absl::Status SetTrainable(bool trainable, const std::vector<std::string>& names = {}) const;

  // An empty gradient set, for GradientOptions::into.
  absl::StatusOr<GradientSet> CreateAccumulator() const;

  absl::StatusOr<Optimizer> CreateOptimizer(const std::variant<Sgd, AdamW>& rule) const;
};

}  // namespace gradwire::client
