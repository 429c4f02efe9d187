// An ONNX model as plain data: one list of nodes in topological order, with no functions left.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor/host_tensor.h"

namespace gradwire::onnx {

// Numbers the tensors that flow between nodes.
using ValueId = int32_t;
inline constexpr ValueId kOmitted = -1;

// Bytes of a file beside the model. Only a client ever opens it.
struct ExternalRange {
  std::string location;  // Relative, with no "..".
  int64_t offset_bytes = 0;
};

// With `external`, the tensor has no bytes until whoever fetched them puts them in.
struct StoredTensor {
  HostTensor tensor;
  std::optional<ExternalRange> external;
};

using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                 std::vector<std::string>, std::shared_ptr<StoredTensor>>;

struct Operator;

struct ModelNode {
  const Operator* op = nullptr;
  int opset = 0;
  std::string label;  // For messages: "Conv node 'stem'".
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // Shared by all the calls of a function.
  std::map<std::string, std::shared_ptr<const Attribute>> attributes;
};

struct ModelInput {
  struct Size {
    std::optional<int64_t> fixed;
    std::string name;
  };

  std::string name;
  ValueId id = 0;
  DType dtype = DType::kFloat32;
  std::optional<std::vector<Size>> shape;  // Nothing where even the rank is open.
};

struct Initializer {
  std::string name;
  ValueId id = 0;
  StoredTensor stored;
  // A running statistic, a setting of an operator or an exporter's constant: nothing to train.
  bool is_fixed = false;
};

struct ModelOutput {
  std::string name;
  ValueId id = 0;
};

struct Model {
  std::vector<ModelInput> inputs;  // Those without an initializer.
  std::vector<Initializer> initializers;
  std::vector<ModelNode> nodes;
  std::vector<ModelOutput> outputs;
  // Its files leave some meanings open that PyTorch itself settles: see docs/onnx.md.
  bool is_from_pytorch = false;

  // By ValueId: whether its contents decide a shape, and so must be known while unrolling.
  std::vector<bool> decides_shape;
  // The initializers that training updates, by position, for each node that keeps statistics.
  std::map<ValueId, int> statistics;
  // An initializer that is a running statistic and also something else, if there is one.
  std::optional<std::string> shared_statistic;
};

}  // namespace gradwire::onnx
