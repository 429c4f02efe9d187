#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/algebra.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {
namespace {

// A gradient set that the expression reads.
struct SourceSet {
  GradientsRef set;
  Contributions contributions;
  double uses = 1;           // How often a plain sum counts it.
  bool is_averaged = false;  // Whether it reaches the result through a mean alone.
};

std::vector<SourceSet> SourcesOf(const BoundExpression& bound, const ExpressionFacts& facts) {
  std::vector<SourceSet> sources;
  for (const BoundExpression::Set& set : bound.sets) {
    const auto used = facts.uses.find(std::string(set.name));
    if (!set.is_operand || !set.snapshot.gradients || used == facts.uses.end()) continue;
    const auto& gradients = std::get<GradientsRef>(set.set);
    const auto same = absl::c_find_if(sources, [&](auto& each) { return each.set == gradients; });
    const bool is_averaged = !facts.read_outside_means.contains(used->first);
    if (same != sources.end()) {
      same->is_averaged &= is_averaged;
      same->uses += used->second;
    } else {
      sources.push_back(
          {gradients, set.snapshot.gradients->contributions, used->second, is_averaged});
    }
  }
  return sources;
}

class Combination {
 public:
  Combination(BoundExpression bound, Match match, const CombineOptions& options,
              Transaction& transaction)
      : bound_(std::move(bound)),
        match_(match),
        options_(options),
        transaction_(transaction),
        first_(bound_.sets[0]),
        schema_(*bound_.alignment.schema) {}

  absl::StatusOr<Combined> Run(Engine& engine) && {
    const bool gives_gradients = first_.snapshot.gradients != nullptr;
    if (options_.weight && !gives_gradients) {
      return InvalidRequest("the result is a parameter set, which has no weight");
    }
    if (options_.into && schema_.size() > first_.snapshot.schema->size()) {
      return Failure(Reason::kParametersMismatch, "the union has the parameter ",
                     Quote(schema_[first_.snapshot.schema->size()].name),
                     ", which the set to overwrite lacks: ask for the intersection");
    }
    const int column = Count(bound_.sets);
    bound_.table.stages[0].outputs = {{.column = column}};
    if (!bound_.positions.empty()) {
      bound_.table.results = {
          {column, gives_gradients ? TableResult::Form::kGradient : TableResult::Form::kParameter}};
    }
    GW_ASSIGN_OR_RETURN(const TableRun run,
                        TableRun::Prepare(engine, bound_.table, transaction_.stats()));
    GW_RETURN_IF_ERROR(bound_.CheckWeights(run.facts(0)));
    GW_ASSIGN_OR_RETURN(std::vector<TableValue> values, run.Run(transaction_.stats()));
    if (!values.empty()) entries_ = std::move(values[0].entries);
    return gives_gradients ? ToGradients(run.facts(0)) : ToParameters();
  }

 private:
  absl::StatusOr<Combined> ToParameters() {
    ParameterState state = *first_.snapshot.parameters;
    state.buffers.resize(schema_.size());
    state.trainable.resize(schema_.size(), true);
    for (int i = 0; i < Count(entries_); ++i) {
      state.buffers[bound_.positions[i]] = std::move(entries_[i].values);
    }
    if (options_.into) {
      ++state.version;
      auto staged = transaction_.Stage(*std::get<ParametersRef>(first_.set), std::move(state));
      return Combined{first_.set, {.schema = first_.snapshot.schema, .parameters = staged}};
    }
    // The same identities, so that `0.01 * p` still lines up with `p` and its gradients.
    GW_ASSIGN_OR_RETURN(SchemaRef own, Schema::Create(schema_.entries(), schema_.identities()));
    state.version = 0;
    const auto created = std::make_shared<ParameterSet>(std::move(own), std::move(state));
    return Combined{created, SetSnapshot::Of(created)};
  }

  absl::StatusOr<Combined> ToGradients(const ExpressionFacts& facts) {
    const GradientSet& like = *std::get<GradientsRef>(first_.set);
    GradientState state = options_.into ? LeftOut() : GradientState::Empty(schema_);
    const bool keeps_some = absl::c_any_of(state.entries, std::mem_fn(&Entry::is_present));
    const std::vector<SourceSet> sources = SourcesOf(bound_, facts);
    GW_ASSIGN_OR_RETURN(state.contributions, ContributionsOf(sources, facts, like));
    if (keeps_some) AllowForLeftOut(sources, state.contributions);
    if (options_.weight) state.contributions.weight = options_.weight;
    for (int i = 0; i < Count(entries_); ++i) {
      state.entries[bound_.positions[i]] = std::move(entries_[i]);
    }

    if (options_.into) {
      auto staged = transaction_.Stage(*std::get<GradientsRef>(first_.set), std::move(state));
      return Combined{first_.set, {.schema = like.schema(), .gradients = staged}};
    }
    const ParametersRef parameters = &schema_ == like.schema().get() ? like.parameters() : nullptr;
    const auto created =
        std::make_shared<GradientSet>(bound_.alignment.schema, parameters, std::move(state));
    return Combined{created, SetSnapshot::Of(created)};
  }

  // The entries of `into` that the selection or the join leaves out.
  GradientState LeftOut() const {
    GradientState state = *first_.snapshot.gradients;
    for (const Alignment::Row& row : bound_.alignment.rows) {
      const bool has_operand =
          first_.is_operand ||
          absl::c_count(row.places, Alignment::kLacking) + 1 < Count(row.places);
      if (has_operand) state.entries[row.position] = {};
    }
    return state;
  }

  absl::StatusOr<Contributions> ContributionsOf(absl::Span<const SourceSet> sources,
                                                const ExpressionFacts& facts,
                                                const GradientSet& like) const {
    // What is made from parameters alone, such as their change, counts as one gradient.
    Contributions total;
    if (sources.empty() && !entries_.empty())
      total = Contributions::OfOneGradient(0, like.LatestVersion());
    for (const SourceSet& source : sources) {
      GW_ASSIGN_OR_RETURN(const Contributions own, InVersionsOf(like, source));
      total += facts.is_plain_sum ? own.Times(source.uses) : own;
    }
    // A mean is a set of weight 1, and an expression of one set keeps its weight.
    if (facts.mean_count == 1 && absl::c_all_of(sources, std::mem_fn(&SourceSet::is_averaged))) {
      total.weight = 1;
    } else if (facts.mean_count > 0 || sources.empty() ||
               (sources.size() > 1 && !facts.is_plain_sum)) {
      total.weight.reset();
    }
    return total;
  }

  absl::StatusOr<Contributions> InVersionsOf(const GradientSet& like,
                                             const SourceSet& source) const {
    Contributions contributions = source.contributions;
    const bool is_limited = options_.into && like.max_staleness() && source.set.get() != &like;
    if (match_ == Match::kIdentity || source.set->schema() == like.schema()) {
      if (is_limited) GW_RETURN_IF_ERROR(like.CheckFresh(contributions));
    } else if (is_limited) {
      return InvalidRequest(
          "the accumulator limits staleness, and cannot tell how old a gradient "
          "of other parameters is");
    } else {
      contributions.oldest_version = contributions.newest_version = like.LatestVersion();
    }
    return contributions;
  }

  // One weight must suit the new entries and the old ones alike.
  void AllowForLeftOut(absl::Span<const SourceSet> sources, Contributions& contributions) const {
    const Contributions& old = first_.snapshot.gradients->contributions;
    const auto weight = contributions.weight == old.weight ? old.weight : std::nullopt;
    const auto is_into = [&](const SourceSet& source) { return AnySet(source.set) == first_.set; };
    if (absl::c_none_of(sources, is_into)) contributions += old;
    contributions.weight = weight;
  }

  BoundExpression bound_;
  const Match match_;
  const CombineOptions& options_;
  Transaction& transaction_;
  const BoundExpression::Set& first_;
  const Schema& schema_;
  std::vector<Entry> entries_;  // The result's, parallel to the expression's `positions`.
};

}  // namespace

absl::StatusOr<Combined> Combine(Engine& engine, const SetExpression& expression,
                                 const CombineOptions& options, Transaction& transaction) {
  if (options.weight) GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the weight", *options.weight));
  if (options.into) transaction.Lock({ObjectOf(*options.into)});
  GW_ASSIGN_OR_RETURN(BoundExpression bound,
                      BoundExpression::Create(engine, expression, options.into,
                                              BoundExpression::Absent::kSkip, transaction.stats()));
  return Combination(std::move(bound), expression.alignment.match, options, transaction)
      .Run(engine);
}

}  // namespace gradwire
