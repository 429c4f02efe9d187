#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/language/composites/creation.h"
#include "core/language/runtime/bindings.h"
#include "core/language/runtime/object.h"
#include "core/language/syntax/source.h"

namespace gradwire::language {

// What operators and functions share during one unrolling: the graph, the lists, and the budget.
class Context {
 public:
  // All must outlive this. Only an expression of sets has `set_links`.
  Context(const Scope& scope, Graph& graph, SetLinks* set_links)
      : scope_(scope),
        graph_(graph),
        bindings_(scope, graph),
        random_(graph),
        set_links_(set_links),
        notes_places_(scope.notes_places) {}

  const Scope& scope() const { return scope_; }
  Graph& graph() { return graph_; }
  Bindings& bindings() { return bindings_; }
  RandomSource& random() { return random_; }
  SetLinks* set_links() { return set_links_; }

  // Calls a function of the program, through whatever runs that.
  using Caller = std::function<Object(const Object& function, CallArguments& arguments)>;
  void set_caller(Caller caller) { caller_ = std::move(caller); }
  Object Call(const Object& function, CallArguments arguments) {
    return caller_(function, arguments);
  }

  // Where the work in hand is written.
  Location location() const { return location_; }
  void set_location(Location location) {
    if (notes_places_) NotePlace();
    location_ = location;
  }
  std::string place() const { return location_.ToString(); }
  // Of the nodes so far, if the scope asks for them.
  std::vector<Trace::Place> TakePlaces();

  // Counts work, and refuses once there has been too much of it, the graph's growth included.
  // Whatever loops over something that a program can make long must call one of these.
  void Charge(int64_t steps);
  int64_t steps() const { return steps_; }
  // For items that are stored.
  void ChargeItems(int64_t count);

  List* NewList(List::Kind kind);
  void Append(List& list, const Object& item);
  // `items` may be the list's own.
  void Extend(List& list, const List& items);

  template <typename Items>
  List* NewList(List::Kind kind, const Items& items) {
    List* list = NewList(kind);
    for (const auto& item : items) Append(*list, item);
    return list;
  }

 private:
  void NotePlace();

  const Scope& scope_;
  Graph& graph_;
  Bindings bindings_;
  RandomSource random_;
  SetLinks* set_links_;
  const bool notes_places_;
  std::vector<Trace::Place> places_;
  Caller caller_;
  Location location_;
  int64_t steps_ = 0;
  std::deque<List> lists_;
};

}  // namespace gradwire::language
