#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/call.h"

namespace gradwire {

// A forward pass, kept for later backward passes. Immutable once shared. A backward pass unrolls
// the same program again, and reads the residuals in place of the nodes that computed them.
struct Tape {
  struct Set {
    ParametersRef parameters;
    std::string prefix;
    std::shared_ptr<const ParameterState> state;  // As the forward pass saw it.
  };
  struct Input {
    DeviceTensor tensor;
    bool overrides = false;
    std::string deciding_bytes;  // Of one that decides a shape.
  };

  GraphRef graph;
  std::vector<Set> sets;
  std::vector<Input> inputs;
  std::map<std::string, Constant> constants;
  std::optional<int64_t> seed;
  LoadOptions arithmetic;

  std::vector<std::string> variables;  // What it was unrolled for, its outputs first.
  std::vector<NodeId> residual_nodes;
  std::vector<BufferRef> residuals;
};

// `call`, with its inputs on the device, where a tape can keep them.
absl::StatusOr<Call> WithInputsUploaded(Device& device, Call call, CallStats& stats);

// A call with the tape's graph and bindings, which asks for nothing yet.
Call CallOf(const TapeRef& tape);

}  // namespace gradwire
