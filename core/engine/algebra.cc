#include "core/engine/algebra.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// What happens to an operand's entries before they are added up.
enum class Scaling : uint8_t { kNone, kMultiply, kDivide };

struct Operand {
  std::shared_ptr<const GradientState> state;
  Scaling scaling = Scaling::kNone;
  double number = 1;
};

// An entry of the result that needs arithmetic.
struct EntrySum {
  int position = 0;
  absl::InlinedVector<int, 2> operands;  // Those in which it is present.
};

Value BuildEntry(Graph& graph, const NumberInputs& numbers, const TensorType& type,
                 absl::Span<const Operand> operands, const EntrySum& sum) {
  std::optional<Value> total;
  for (const int index : sum.operands) {
    Value term = graph.AddInput(type);
    const Scaling scaling = operands[index].scaling;
    if (scaling == Scaling::kMultiply) term = term * numbers.Get(index, type.dtype);
    if (scaling == Scaling::kDivide) term = term / numbers.Get(index, type.dtype);
    total = total ? *total + term : term;
  }
  return *total;
}

absl::StatusOr<std::vector<BufferRef>> AddEntries(Engine& engine, const Schema& schema,
                                                  absl::Span<const Operand> operands,
                                                  CallStats& stats) {
  PlanKey key;
  HostNumbers numbers;
  key.Add("sum", operands.size());
  for (const Operand& operand : operands) {
    key.Add(operand.scaling);
    numbers.Add(operand.number);
  }

  std::vector<BufferRef> entries(schema.size());
  std::vector<EntrySum> sums;
  std::vector<BufferRef> buffers;
  for (int position = 0; position < schema.size(); ++position) {
    EntrySum sum = {.position = position};
    for (int i = 0; i < Count(operands); ++i) {
      if (operands[i].state->entries[position] != nullptr) sum.operands.push_back(i);
    }
    if (sum.operands.empty()) continue;
    if (const Operand& first = operands[sum.operands[0]];
        sum.operands.size() == 1 && first.scaling == Scaling::kNone) {
      entries[position] = first.state->entries[position];  // Buffers never change, so sets share.
      continue;
    }
    key.Add(schema[position].type, sum.operands.size());
    for (const int i : sum.operands) {
      key.Add(i);
      buffers.push_back(operands[i].state->entries[position]);
    }
    sums.push_back(std::move(sum));
  }

  const auto build = [&](Graph& graph, const NumberInputs& inputs) {
    std::vector<Value> outputs;
    outputs.reserve(sums.size());
    for (const EntrySum& sum : sums) {
      const TensorType type = GradientType(schema[sum.position].type);
      outputs.push_back(BuildEntry(graph, inputs, type, operands, sum));
    }
    return outputs;
  };
  GW_ASSIGN_OR_RETURN(auto results, engine.RunArithmetic(key, build, numbers, buffers, stats));
  for (int i = 0; i < Count(sums); ++i) entries[sums[i].position] = std::move(results[i]);
  return entries;
}

// Checks the operands, locks the one to overwrite, and takes one snapshot of each set.
absl::StatusOr<std::vector<Operand>> Begin(absl::Span<const Term> terms,
                                           const CombineOptions& options,
                                           Transaction& transaction) {
  if (terms.empty()) return InvalidRequest("a sum needs at least one term");
  if (terms.size() > kMaxTerms) {
    return Failure(Reason::kLimitExceeded, "a sum may have at most ", kMaxTerms, " terms");
  }
  if (options.weight) GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the weight", *options.weight));
  for (const Term& term : terms) {
    GW_RETURN_IF_ERROR(term.gradients->CheckBelongsTo(*terms[0].gradients->schema()));
  }
  if (options.into != nullptr) {
    if (absl::c_none_of(terms, [&](const Term& term) { return term.gradients == options.into; })) {
      return InvalidRequest("`into` must be one of the operands");
    }
    transaction.Lock({options.into});
  }

  absl::flat_hash_map<const GradientSet*, std::shared_ptr<const GradientState>> snapshots;
  std::vector<Operand> operands;
  for (const Term& term : terms) {
    auto& snapshot = snapshots[term.gradients.get()];
    if (snapshot == nullptr) snapshot = term.gradients->Snapshot();
    operands.push_back({.state = snapshot,
                        .scaling = term.factor == 1 ? Scaling::kNone : Scaling::kMultiply,
                        .number = term.factor});
  }
  return operands;
}

absl::StatusOr<Combined> Finish(Engine& engine, const std::shared_ptr<const Schema>& schema,
                                absl::Span<const Operand> operands, Contributions contributions,
                                const CombineOptions& options, Transaction& transaction) {
  if (options.weight) contributions.weight = options.weight;
  GW_ASSIGN_OR_RETURN(auto entries, AddEntries(engine, *schema, operands, transaction.stats()));
  GradientState state = {.entries = std::move(entries), .contributions = contributions};
  if (options.into == nullptr) {
    return Combined{std::make_shared<GradientSet>(schema, std::move(state)), contributions};
  }
  transaction.Stage(*options.into, std::move(state));
  return Combined{options.into, contributions};
}

}  // namespace

absl::StatusOr<Combined> Sum(Engine& engine, absl::Span<const Term> terms,
                             const CombineOptions& options, Transaction& transaction) {
  GW_ASSIGN_OR_RETURN(const std::vector<Operand> operands, Begin(terms, options, transaction));
  Contributions contributions;
  for (const Operand& operand : operands) {
    contributions += operand.state->contributions;
    if (operands.size() > 1 && operand.scaling != Scaling::kNone) contributions.weight.reset();
  }
  return Finish(engine, terms[0].gradients->schema(), operands, contributions, options,
                transaction);
}

absl::StatusOr<Combined> Mean(Engine& engine, const GradientsRef& gradients,
                              const CombineOptions& options, Transaction& transaction) {
  GW_ASSIGN_OR_RETURN(std::vector<Operand> operands,
                      Begin({Term{.gradients = gradients}}, options, transaction));
  Contributions contributions = operands[0].state->contributions;
  GW_ASSIGN_OR_RETURN(operands[0].number, contributions.Divisor());
  operands[0].scaling = Scaling::kDivide;
  contributions.weight = 1;
  return Finish(engine, gradients->schema(), operands, contributions, options, transaction);
}

}  // namespace gradwire
