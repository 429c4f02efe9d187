// The last passes over a plan: when each step runs, and where its temporaries live.
#pragma once

#include <vector>

#include "core/compiler/plan.h"

namespace gradwire {

// A buffer may come more than once.
struct BufferUses {
  std::vector<int> read;
  std::vector<int> written;
};

BufferUses UsesOf(const Step& step);

// Of the steps that could run next, takes one that frees as much memory as it needs, or else the
// one of lowest rank. Following the program keeps values short-lived and warm in the cache, where
// running by stage would not.
void ReorderSteps(Plan& plan, std::vector<int> ranks);

// Gives each temporary an offset in the arena, sharing space between those never alive together.
void PlanMemory(Plan& plan);

}  // namespace gradwire
