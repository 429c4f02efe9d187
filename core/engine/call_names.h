// What messages call the inputs and the outputs of a call's plan. A user's name comes quoted.
#pragma once

#include <string>
#include <vector>

#include "core/engine/bound_call.h"
#include "core/engine/call_plan.h"

namespace gradwire {

// Such as "parameter 'w'".
std::string NameOfSource(const BoundCall& bound, const Source& source);

// One for each slot, such as "gradient by 'w'".
std::vector<std::string> NamesOfSlots(const BoundCall& bound, const CallPlan& plan);

}  // namespace gradwire
