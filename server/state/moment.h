// A tenant's named objects as they all were at one time.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/handle_table.h"
#include "server/state/manifest.h"

namespace gradwire::server::state {

struct CapturedObject {
  Kind kind = Kind::kParameters;
  std::string name;  // As in ManifestEntry.
  int64_t set = 0;
  Object object;
  // Its snapshot, or a graph itself. An object that has changed has another.
  std::shared_ptr<const void> state;
  // Of an optimizer: whose master values still count. This changes with the parameters alone.
  std::vector<bool> has_master;

  template <typename State>
  const State& As() const {
    return *static_cast<const State*>(state.get());
  }
};

struct Moment {
  std::vector<CapturedObject> objects;  // In the order of their kinds.
  std::set<std::string> damaged_names;
};

// Of one object that has a Kind.
CapturedObject CaptureObject(std::string name, Object object);

// No call is half in it. It copies no tensor, and seldom delays a writer.
Moment CaptureMoment(const HandleTable& handles);

}  // namespace gradwire::server::state
