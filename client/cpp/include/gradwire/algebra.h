// Arithmetic on whole sets: expressions for Client::Combine and Client::Measure, and operators.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gradwire/handle.h"
#include "gradwire/sets.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// A number, a set, or a failure, which a call that is given it returns.
struct Operand {
  Operand(double number) : value(number) {}
  Operand(const Set& set) : value(set) {}
  template <typename T>
  Operand(const absl::StatusOr<T>& result) : value(result) {}

  absl::StatusOr<std::variant<double, Set>> value;
};

// The graph language with its set functions, applied to each parameter's entries:
// {"g + decay * p", {{"g", grads}, {"p", params}, {"decay", 0.01}}}.
struct Expression {
  std::string text;
  std::vector<std::pair<std::string, Operand>> operands;
  Constants constants;
};

struct CombineOptions {
  // A set to overwrite, which may be an operand.
  std::optional<Set> into;
  // Of the result, in place of the one that follows from the text.
  std::optional<double> weight;
  // These three are as in Matching.
  Match match = Match::kIdentity;
  Join join = Join::kExact;
  Names names;
  // Shares the new set.
  std::string name;
  RequestId request_id;
};

struct MeasureOptions {
  // Variables of the text. Empty means the value of its last line, as "result".
  Names outputs;
  // Each output is one number for each parameter, such as `norm(g)`.
  bool per_parameter = false;
  // These three are as in Matching.
  Match match = Match::kIdentity;
  Join join = Join::kExact;
  Names names;
};

struct Measurement {
  // In float64. With `per_parameter` they are vectors along `names`.
  TensorMap outputs;
  Names names;
  Stats stats;
};

// Written as `{a, b}`, or given as a vector.
struct Sets {
  Sets(std::initializer_list<Set> sets) : list(sets) {}
  template <std::derived_from<Set> T>
  Sets(const std::vector<T>& sets) : list(sets.begin(), sets.end()) {}

  std::vector<Set> list;
};

// Ready-made expressions. A wrong argument fails the call that is given the expression.

// Each element within [low, high].
Expression Clip(const Set& set, double low, double high);
// The set, scaled down if its norm is above `limit`.
Expression ClipNorm(const Set& set, double limit);
// Gradient sets can do without `weights`, and use their own.
Expression WeightedMean(const Sets& sets, const std::vector<double>& weights = {});
// The sum of the sets, each less its projections on the others that it opposes.
Expression PcGrad(const Sets& sets);
// Of each element. The trimmed mean leaves out its `trim` lowest and `trim` highest values.
Expression Median(const Sets& sets);
Expression TrimmedMean(const Sets& sets, int trim = 1);
// For Measure: the matrix of the sets' dot products, from one pass.
Expression Gram(const Sets& sets);

namespace internal {

template <typename T, typename Kind>
concept Holds = std::same_as<T, Kind> || std::same_as<T, absl::StatusOr<Kind>>;

template <typename... T>
concept Arithmetic = (std::convertible_to<T, Operand> && ...) &&
                     ((Holds<T, GradientSet> || Holds<T, Parameters>) || ...);

template <typename... T>
using SetOf = std::conditional_t<(Holds<T, GradientSet> || ...), GradientSet, Parameters>;

template <typename Result>
absl::StatusOr<Result> Operate(const char* text, const Operand& a, const Operand& b);

}  // namespace internal

// The operators work element by element, on numbers and on sets of the same parameters, and each
// is one call. They take a StatusOr too, so `0.5 * (a + b)` needs one check. The result is a
// gradient set if either operand is.

template <typename A, typename B>
  requires internal::Arithmetic<A, B>
absl::StatusOr<internal::SetOf<A, B>> operator+(const A& a, const B& b) {
  return internal::Operate<internal::SetOf<A, B>>("a + b", a, b);
}

template <typename A, typename B>
  requires internal::Arithmetic<A, B>
absl::StatusOr<internal::SetOf<A, B>> operator-(const A& a, const B& b) {
  return internal::Operate<internal::SetOf<A, B>>("a - b", a, b);
}

template <typename A, typename B>
  requires internal::Arithmetic<A, B>
absl::StatusOr<internal::SetOf<A, B>> operator*(const A& a, const B& b) {
  return internal::Operate<internal::SetOf<A, B>>("a * b", a, b);
}

template <typename A, typename B>
  requires internal::Arithmetic<A, B>
absl::StatusOr<internal::SetOf<A, B>> operator/(const A& a, const B& b) {
  return internal::Operate<internal::SetOf<A, B>>("a / b", a, b);
}

template <internal::Arithmetic A>
absl::StatusOr<internal::SetOf<A>> operator-(const A& a) {
  return -1.0 * a;
}

// These overwrite the set on the server.
absl::Status operator+=(const Set& set, const Operand& other);
absl::Status operator-=(const Set& set, const Operand& other);
absl::Status operator*=(const Set& set, const Operand& other);
absl::Status operator/=(const Set& set, const Operand& other);

}  // namespace gradwire::client
