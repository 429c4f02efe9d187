#include "core/onnx/program.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/base/math.h"
#include "core/onnx/unroller.h"

namespace gradwire::onnx {
namespace {

int64_t FootprintOf(const Attribute& attribute) {
  const auto bytes_of = []<typename T>(const T& value) -> int64_t {
    if constexpr (std::is_arithmetic_v<T>) {
      return 0;
    } else if constexpr (std::is_same_v<T, std::shared_ptr<StoredTensor>>) {
      return std::ssize(value->tensor.bytes);
    } else {
      int64_t bytes = std::ssize(value) * int64_t{sizeof value[0]};
      if constexpr (std::is_same_v<T, std::vector<std::string>>) {
        for (const std::string& text : value) bytes += std::ssize(text);
      }
      return bytes;
    }
  };
  return std::visit(bytes_of, attribute);
}

int64_t FootprintOf(const Model& model) {
  constexpr int64_t kItemBytes = 256;
  int64_t bytes = kItemBytes * (Count(model.inputs) + Count(model.outputs));
  absl::flat_hash_set<const Attribute*> counted;
  for (const ModelNode& node : model.nodes) {
    bytes += kItemBytes * (1 + Count(node.attributes)) + std::ssize(node.label) +
             int64_t{sizeof(ValueId)} * (Count(node.inputs) + Count(node.outputs));
    for (const auto& [name, attribute] : node.attributes) {
      if (counted.insert(attribute.get()).second) bytes += FootprintOf(*attribute);
    }
  }
  for (const Initializer& each : model.initializers) {
    bytes += kItemBytes + std::ssize(each.name) + std::ssize(each.stored.tensor.bytes);
  }
  return bytes;
}

class ModelPrelude final : public language::Prelude {
 public:
  explicit ModelPrelude(Model model) : model_(std::move(model)) {
    for (const ModelOutput& output : model_.outputs) interface_.outputs.push_back(output.name);
    for (const ModelInput& input : model_.inputs) {
      interface_.inputs.push_back(input.name);
      if (model_.decides_shape[input.id]) interface_.deciding_inputs.insert(input.name);
    }
    for (Initializer& initializer : model_.initializers) {
      if (model_.decides_shape[initializer.id]) {
        interface_.deciding_inputs.insert(initializer.name);
      } else {
        std::string().swap(initializer.stored.tensor.bytes);
      }
    }
    for (const auto& [id, position] : model_.statistics) {
      const std::string& name = model_.initializers[position].name;
      interface_.training_updates.emplace(name, UpdatedName(name));
    }
  }

  const ModelInterface& interface() const override { return interface_; }
  void Run(language::Context& context) const override { Unroll(model_, context); }
  std::string DescribeStep(int step) const override { return model_.nodes[step].label; }
  int64_t footprint_bytes() const override { return FootprintOf(model_); }

 private:
  Model model_;
  ModelInterface interface_;
};

}  // namespace

std::shared_ptr<const language::Prelude> AsPrelude(Model model) {
  return std::make_shared<const ModelPrelude>(std::move(model));
}

}  // namespace gradwire::onnx
