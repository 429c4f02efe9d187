// What the client writes as expressions: combiners, operators and numbers of sets.
#include "gradwire/algebra.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/expressions.h"
#include "client/cpp/reference.h"
#include "client/cpp/status.h"

namespace gradwire::client {
namespace {

constexpr char kStatistics[] = R"(
g_norm = norm(g)
g_mean = mean(g)
g_std = std(g)
g_min = min(g) if g.size else nan
g_max = max(g) if g.size else nan
g_non_finite = sum(~isfinite(g))
)";

Expression Mistake(const std::string& message) {
  return {.operands = {{"mistake", absl::StatusOr<double>(InvalidRequest(message))}}};
}

// Makes the values operands, and returns their names with commas.
template <typename Value>
std::string AddOperands(const char* prefix, const std::vector<Value>& values,
                        Expression& expression) {
  Names names;
  for (const Value& value : values) {
    names.push_back(absl::StrCat(prefix, names.size()));
    expression.operands.emplace_back(names.back(), value);
  }
  return absl::StrJoin(names, ", ");
}

Expression CallOn(const char* function, const Sets& sets, const char* more_arguments = "") {
  Expression expression;
  const std::string names = AddOperands("s", sets.list, expression);
  if (names.empty()) return Mistake(absl::StrCat(function, " needs at least one set"));
  expression.text = absl::StrCat(function, "(", names, more_arguments, ")");
  return expression;
}

absl::Status Overwrite(const char* text, const Set& set, const Operand& other) {
  const Expression expression{text, {{"a", set}, {"b", other}}};
  return Combine(ConnectionOf(set), expression, {.into = set}, set.holds_gradients()).status();
}

absl::StatusOr<double> MeasureNumber(const Set& set, const Expression& expression,
                                     const Matching& matching) {
  const MeasureOptions options{
      .match = matching.match, .join = matching.join, .names = matching.names};
  ASSIGN_OR_RETURN(const Measurement measured, Measure(ConnectionOf(set), expression, options));
  ASSIGN_OR_RETURN(const auto values, measured.outputs.at("result").ToVector<double>());
  return values.at(0);
}

}  // namespace

Expression Clip(const Set& set, double low, double high) {
  if (!(low <= high)) {
    return Mistake(absl::StrCat("there is nothing between the bounds ", low, " and ", high));
  }
  // The first form tells the server that 0 stays 0, so that sparse entries stay sparse.
  return {
      low <= 0 && high >= 0 ? "minimum(maximum(g, -abs(low)), abs(high))" : "clip(g, low, high)",
      {{"g", set}, {"low", low}, {"high", high}}};
}

Expression ClipNorm(const Set& set, double limit) {
  if (!(limit >= 0)) {
    return Mistake(absl::StrCat("the limit of the norm must be at least 0, but is ", limit));
  }
  return {"clip_by_global_norm(g, limit)", {{"g", set}, {"limit", limit}}};
}

Expression WeightedMean(const Sets& sets, const std::vector<double>& weights) {
  if (weights.empty()) return CallOn("weighted_mean", sets);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (!std::isfinite(total) || total == 0 ||
      *std::min_element(weights.begin(), weights.end()) < 0) {
    return Mistake("the weights must be finite and at least 0, and not all 0");
  }
  Expression expression = CallOn("weighted_mean", sets, ", weights=weights");
  const std::string names = AddOperands("w", weights, expression);
  expression.text = absl::StrCat("weights = [", names, "]\n", expression.text);
  return expression;
}

Expression PcGrad(const Sets& sets) { return CallOn("pcgrad", sets); }

Expression Median(const Sets& sets) { return CallOn("median", sets); }

Expression TrimmedMean(const Sets& sets, int trim) {
  Expression expression = CallOn("trimmed_mean", sets, ", trim=trim");
  expression.constants = {{"trim", trim}};
  return expression;
}

Expression Gram(const Sets& sets) { return CallOn("gram", sets); }

template <typename Result>
absl::StatusOr<Result> internal::Operate(const char* text, const Operand& a, const Operand& b) {
  RETURN_IF_ERROR(a.value.status());
  RETURN_IF_ERROR(b.value.status());
  const Set& set = std::get<Set>(std::holds_alternative<Set>(*a.value) ? *a.value : *b.value);
  return absl::StatusOr<Result>(Combine(ConnectionOf(set), {text, {{"a", a}, {"b", b}}}, {},
                                        std::same_as<Result, GradientSet>));
}

template absl::StatusOr<GradientSet> internal::Operate(const char*, const Operand&, const Operand&);
template absl::StatusOr<Parameters> internal::Operate(const char*, const Operand&, const Operand&);

absl::Status operator+=(const Set& set, const Operand& other) {
  return Overwrite("a + b", set, other);
}

absl::Status operator-=(const Set& set, const Operand& other) {
  return Overwrite("a - b", set, other);
}

absl::Status operator*=(const Set& set, const Operand& other) {
  return Overwrite("a * b", set, other);
}

absl::Status operator/=(const Set& set, const Operand& other) {
  return Overwrite("a / b", set, other);
}

absl::StatusOr<GradientSet> GradientSet::Mean() const {
  return absl::StatusOr<GradientSet>(
      Combine(ConnectionOf(*this), WeightedMean({*this}), {}, /*gives_gradients=*/true));
}

absl::StatusOr<double> Set::Norm(const Names& names) const {
  return MeasureNumber(*this, {"global_norm(g)", {{"g", *this}}}, {.names = names});
}

absl::StatusOr<double> Set::Dot(const Set& other, const Matching& matching) const {
  return MeasureNumber(*this, {"dot(a, b)", {{"a", *this}, {"b", other}}}, matching);
}

absl::StatusOr<double> Set::Cosine(const Set& other, const Matching& matching) const {
  return MeasureNumber(*this, {"cosine(a, b)", {{"a", *this}, {"b", other}}}, matching);
}

absl::StatusOr<int64_t> Set::CountNonFinite(const Names& names) const {
  ASSIGN_OR_RETURN(const double count,
                   MeasureNumber(*this, {"count_non_finite(g)", {{"g", *this}}}, {.names = names}));
  return static_cast<int64_t>(count);
}

absl::StatusOr<std::map<std::string, Statistics>> Set::GetStatistics(const Names& names) const {
  const MeasureOptions options{
      .outputs = {"g_norm", "g_mean", "g_std", "g_min", "g_max", "g_non_finite"},
      .per_parameter = true,
      .names = names};
  ASSIGN_OR_RETURN(const Measurement measured,
                   Measure(ConnectionOf(*this), {kStatistics, {{"g", *this}}}, options));
  std::map<std::string, std::vector<double>> columns;
  for (const auto& [output, tensor] : measured.outputs) {
    ASSIGN_OR_RETURN(columns[output], tensor.ToVector<double>());
  }
  std::map<std::string, Statistics> statistics;
  for (size_t row = 0; row < measured.names.size(); ++row) {
    const auto at = [&](const char* output) { return columns.at(output).at(row); };
    statistics[measured.names[row]] = {
        .norm = at("g_norm"),
        .mean = at("g_mean"),
        .std = at("g_std"),
        .min = at("g_min"),
        .max = at("g_max"),
        .non_finite_count = static_cast<int64_t>(at("g_non_finite"))};
  }
  return statistics;
}

}  // namespace gradwire::client
