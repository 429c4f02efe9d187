#include "core/engine/unrolled_call.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/random/random.h"
#include "core/engine/errors.h"
#include "core/engine/tape.h"

namespace gradwire {

absl::StatusOr<UnrolledCall> UnrolledCall::Create(const Call& call, CallScope names,
                                                  absl::Span<const std::string> variables) {
  auto trace = call.graph->program->Unroll(names.scope, variables);
  if (!trace.ok()) return WithReason(trace.status(), Reason::kInvalidGraph);
  UnrolledCall unrolled;
  if (names.scope.notes_places) unrolled.lineage_ = std::make_unique<Lineage>();
  unrolled.names_ = std::move(names);
  unrolled.trace_ = *std::move(trace);
  const Trace& own = unrolled.trace_;
  for (int i = 0; i < Count(variables); ++i) unrolled.variables_[variables[i]] = own.outputs[i];
  for (const auto& [name, value] : own.inputs) {
    unrolled.SetSource(value, unrolled.names_.sources.at(name));
  }
  if (own.seed) unrolled.SetSource(*own.seed, {.kind = Source::Kind::kSeed});
  return unrolled;
}

void UnrolledCall::SetSource(Value input, Source source) {
  sources_.resize(graph().inputs().size());
  sources_[input.node().index] = source;
}

Value UnrolledCall::AddInput(TensorType type, Source source) {
  const Value input = graph().AddInput(std::move(type));
  SetSource(input, source);
  return input;
}

bool UnrolledCall::draws_random_numbers() const {
  return absl::c_any_of(sources_,
                        [](const Source& each) { return each.kind == Source::Kind::kSeed; });
}

Argument ArgumentAt(const BoundCall& bound, const Source& source, const int64_t& seed) {
  const Call& call = bound.call;
  switch (source.kind) {
    case Source::Kind::kParameter: return bound.sets[source.index].state->buffers[source.position];
    case Source::Kind::kAccumulator:
      return bound.targets[source.index].accumulator->entries[source.position].values;
    case Source::Kind::kInput: return call.inputs[source.index].tensor.argument();
    case Source::Kind::kSeed: return BytesOf(absl::MakeConstSpan(&seed, 1));
    case Source::Kind::kCotangent: return call.backward->cotangent->argument();
    case Source::Kind::kTangent: return call.direction->tangents[source.index].tensor.argument();
    case Source::Kind::kResidual: return call.tape->residuals[source.index];
    case Source::Kind::kUnread: return absl::string_view();
    case Source::Kind::kDoubleNumbers: return bound.numbers.doubles();
    case Source::Kind::kFloatNumbers: break;
  }
  return bound.numbers.floats();
}

int64_t SeedOf(const Call& call) {
  // Below 2^53, so that a client whose numbers are all doubles can send it back.
  thread_local absl::BitGen generator;
  return call.seed ? *call.seed : absl::Uniform<int64_t>(generator, 0, int64_t{1} << 53);
}

}  // namespace gradwire
