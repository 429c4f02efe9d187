// Gradient sets and parameter sets, which stay on the server's device.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gradwire/handle.h"
#include "gradwire/optimizer.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// Whether entries of two sets belong together by their parameter's identity, or by its name. A
// clone's parameters are other ones than its original's.
enum class Match { kIdentity = 1, kName };

// Where sets are over different parameters: refuse, take those of any, or take those of all.
enum class Join { kExact = 1, kUnion, kIntersection };

struct Matching {
  Match match = Match::kIdentity;
  Join join = Join::kExact;
  Names names;
};

// Of one entry. The mean, and all after it but the count, are NaN if it has no elements.
struct Statistics {
  double norm = 0;
  double mean = 0;
  double std = 0;
  double min = 0;
  double max = 0;
  int64_t non_finite_count = 0;
};

// A GradientSet or Parameters. algebra.h has their operators and expressions.
class Set : public Handle {
 public:
  bool holds_gradients() const { return holds_gradients_; }

  // Over all the elements of the float entries. Absent ones count as zeros.
  absl::StatusOr<double> Norm(const Names& names = {}) const;
  absl::StatusOr<double> Dot(const Set& other, const Matching& matching = {}) const;
  absl::StatusOr<double> Cosine(const Set& other, const Matching& matching = {}) const;
  absl::StatusOr<int64_t> CountNonFinite(const Names& names = {}) const;

  // For each float entry that isn't absent.
  absl::StatusOr<std::map<std::string, Statistics>> GetStatistics(const Names& names = {}) const;

  // One vector of the float entries in the set's order, each row-major, with zeros for an absent
  // one. It is float64 if any entry is, and else float32.
  absl::StatusOr<Tensor> Flatten(const Names& names = {}) const;

 protected:
  Set(Handle handle, bool holds_gradients)
      : Handle(std::move(handle)), holds_gradients_(holds_gradients) {}

 private:
  bool holds_gradients_;
};

// For a gradient that was computed elsewhere.
struct AddOptions {
  // Multiplies the entries, and adds to the total weight.
  double weight = 1;
  // Of the parameters at which it was computed. Unset means the present one, and is refused by an
  // accumulator with a `max_staleness`.
  std::optional<int64_t> version;
  RequestId request_id;
};

// For each parameter of one set, a gradient or nothing.
class GradientSet : public Set {
 public:
  explicit GradientSet(Handle handle) : Set(std::move(handle), /*holds_gradients=*/true) {}

  // A new set: this one divided by its total weight.
  absl::StatusOr<GradientSet> Mean() const;

  // Adds a gradient that was computed elsewhere. An entry that is left out is absent.
  absl::Status Add(const GradientEntries& entries, const AddOptions& options = {}) const;

  // Makes every entry absent, and the weight zero.
  absl::Status Clear() const;

  // The weighted sums. The second leaves sparse entries sparse, with ascending int64 rows.
  absl::StatusOr<GradientMap> Fetch(const Names& names = {}) const;
  absl::StatusOr<GradientEntries> FetchSparse(const Names& names = {}) const;
  // As Parameters::FetchInto. Returns the names of the absent entries, and leaves their memory be.
  absl::StatusOr<Names> FetchInto(const Destinations& destinations) const;

  absl::StatusOr<Contributions> Describe() const;
};

struct AccumulatorOptions {
  // A gradient from more versions ago than this is refused with kStaleGradient.
  std::optional<int64_t> max_staleness;
  // These two are as in Naming. The parameters must have a name too.
  std::string name;
  bool exist_ok = false;
};

struct ParametersInfo {
  struct Entry {
    std::string name;
    Dtype dtype;
    Shape shape;
    bool trainable = false;
  };

  std::vector<Entry> tensors;
  // 0 at first, and one more after each optimizer step and each call that overwrites the set.
  int64_t version = 0;
};

// Ordered, named tensors: a model's parameters, a data set or kept outputs.
class Parameters : public Set {
 public:
  explicit Parameters(Handle handle) : Set(std::move(handle), /*holds_gradients=*/false) {}

  // The values, all of one version.
  absl::StatusOr<TensorMap> Fetch(const Names& names = {}) const;
  // The same into memory that is already there, which is faster for large tensors. Nothing is
  // written if a dtype or a size is wrong, but a connection that is lost may leave part written.
  absl::Status FetchInto(const Destinations& destinations) const;
  absl::StatusOr<ParametersInfo> Describe() const;

  // A copy on the device, shared if it has a name. Its parameters are other ones.
  absl::StatusOr<Parameters> Clone(const std::string& name = "") const;

  // A frozen tensor gets no gradients and no steps.
  absl::Status Freeze(const Names& names = {}) const;
  absl::Status Unfreeze(const Names& names = {}) const;

  // These undo Flatten: into a new gradient set of weight 1, and into the parameters themselves.
  absl::StatusOr<GradientSet> Unflatten(const Tensor& vector, const Names& names = {}) const;
  absl::Status Assign(const Tensor& vector, const Names& names = {}) const;

  // A gradient set from one that was computed elsewhere. An entry that is left out is absent.
  absl::StatusOr<GradientSet> CreateGradients(const GradientEntries& entries,
                                              const AddOptions& options = {}) const;

  // An empty gradient set, for GradientOptions::into and GradientSet::Add.
  absl::StatusOr<GradientSet> CreateAccumulator(const AccumulatorOptions& options = {}) const;

  absl::StatusOr<Optimizer> CreateOptimizer(const Rule& rule, const Settings& settings = {},
                                            const OptimizerOptions& options = {}) const;
};

}  // namespace gradwire::client
