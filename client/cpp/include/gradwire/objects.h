// What Client::Find and Client::ListObjects say of objects on the server.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gradwire/handle.h"
#include "gradwire/optimizer.h"
#include "gradwire/sets.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

struct NamedObject {
  std::string name;
  // As Handle::id.
  std::string id;
  // "parameters", "graph", "gradients" or "optimizer".
  std::string kind;
};

struct GraphInfo {
  // Each can be an output.
  Names variables;
  std::string default_output;
  // Those of an ONNX model. Empty for any other graph.
  Names inputs;
};

struct GradientsInfo {
  struct Entry {
    std::string name;
    bool present = false;
    // Set where the entry is sparse by rows.
    std::optional<int64_t> row_count;
  };

  std::vector<Entry> entries;
  Contributions contributions;
  std::optional<int64_t> max_staleness;
};

struct OptimizerInfo {
  Rule rule;
  // With the defaults filled in.
  Settings settings;
  std::vector<ParameterGroup> groups;
  // For each parameter, how many steps have changed it.
  std::vector<int64_t> step_counts;
};

struct TapeInfo {
  Names variables;
  int64_t size_bytes = 0;
};

struct FoundObject {
  // To use it, make the class that `info` calls for: Parameters(found.handle).
  Handle handle;
  // Empty if it has none.
  std::string name;
  std::variant<ParametersInfo, GraphInfo, GradientsInfo, OptimizerInfo, TapeInfo> info;
};

}  // namespace gradwire::client
