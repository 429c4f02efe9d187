// A plan as people read it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/compiler/plan.h"

namespace gradwire {

// What to call a plan's inputs and outputs. Each name is one short line of any characters.
struct PlanNames {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct StepOutline {
  std::string title;
  std::map<std::string, int> operations;  // How often each occurs in a kernel.
};

// Of a long plan it has only the first steps, so that all of it stays below 4 MiB.
struct PlanOutline {
  std::vector<StepOutline> steps;
  std::string text;
  std::string dot;  // For Graphviz.
};

// `heading` comes before the text, and above the picture.
PlanOutline Outline(const Plan& plan, const PlanNames& names, const std::string& heading);

// Such as "12 bytes" or "1.5 MiB".
std::string SizeToString(int64_t size_bytes);

}  // namespace gradwire
