#pragma once

#include "absl/strings/string_view.h"

namespace gradwire::cuda_sim {

// What the stand-in NVRTC calls a cubin is this mark, then PTX, then a zero byte.
constexpr absl::string_view kCubinMark = "\177simulated cubin:";

}  // namespace gradwire::cuda_sim
