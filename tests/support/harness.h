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
};

// The text and the tensors' types.
std::ostream& operator<<(std::ostream& stream, const Call& call);

struct Outcome {
  Tensors outputs;
  std::map<std::string, std::optional<HostTensor>> gradients;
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
