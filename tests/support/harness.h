// Runs graph text on the reference or on a device.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/device/device.h"
#include "core/language/program.h"
#include "tests/support/tensors.h"

namespace gradwire::test {

struct Call {
  std::string text;
  Tensors tensors;
  // The tensors to differentiate the first output by.
  std::vector<std::string> by;
  std::vector<std::string> outputs = {"loss"};
  // Of the first output's shape and any float type. Ones where absent.
  std::optional<HostTensor> cotangent;
  std::map<std::string, Constant> constants;
  int64_t seed = 0;
  bool batches_kernels = false;  // For a run on a device.
  // A direction for some of the tensors, in any float type, to differentiate the results along.
  Tensors direction;
};

// The text and the tensors' types.
std::ostream& operator<<(std::ostream& stream, const Call& call);

// Absent where no differentiable path leads to it.
using Derivatives = std::map<std::string, std::optional<HostTensor>>;

struct Outcome {
  Tensors outputs;
  Derivatives gradients;
  // Along the call's direction, if it has one: the JVP of each output and the HVP by each tensor.
  Derivatives output_tangents;
  Derivatives gradient_tangents;
  // float32 if any of the arithmetic is done in it, and float64 otherwise.
  DType precision = DType::kFloat64;

  // Of a run on a device.
  Plan plan;
  CallStats stats;
};

absl::StatusOr<Trace> Unroll(const Call& call);
absl::StatusOr<Outcome> RunOnReference(const Call& call);
// Passes the tensors from the host, and fetches all the results.
absl::StatusOr<Outcome> RunOnDevice(Device& device, const Call& call,
                                    const LoadOptions& options = {});
// Runs nothing, and reads only the tensors' types.
absl::StatusOr<Plan> CompileCall(const Call& call, const CompileOptions& options = {});

}  // namespace gradwire::test
