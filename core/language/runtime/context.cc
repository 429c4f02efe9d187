#include "core/language/runtime/context.h"

#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire::language {
namespace {

constexpr int64_t kStepsPerItem = 3;
constexpr int64_t kStepsPerGraphWork = 5;

}  // namespace

void Context::NotePlace() {
  if (graph_.size() == (places_.empty() ? 0 : places_.back().end)) return;
  places_.push_back({graph_.size(), location_.line, location_.column});
}

std::vector<Trace::Place> Context::TakePlaces() {
  if (notes_places_) NotePlace();
  return std::move(places_);
}

void Context::Charge(int64_t steps) {
  steps_ += steps;
  if (steps_ + graph_.work() * kStepsPerGraphWork > kMaxSteps) {
    Refuse("unrolling takes more than ", kMaxSteps, " steps");
  }
  if (graph_.size() > kMaxTraceNodes) {
    Refuse("unrolling makes more than ", kMaxTraceNodes, " operations");
  }
}

void Context::ChargeItems(int64_t count) { Charge(count * kStepsPerItem); }

List* Context::NewList(List::Kind kind) {
  ChargeItems(2);
  return &lists_.emplace_back(List{.kind = kind});
}

void Context::Append(List& list, const Object& item) {
  if (std::ssize(list.items) >= kMaxListSize) {
    Refuse("a list has more than ", kMaxListSize, " items");
  }
  ChargeItems(1);
  list.items.push_back(item);
}

void Context::Extend(List& list, const List& items) {
  for (const Object& item : std::vector(items.items)) Append(list, item);
}

}  // namespace gradwire::language
