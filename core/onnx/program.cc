#include "core/onnx/program.h"

#include <utility>

#include "core/onnx/unroller.h"

namespace gradwire::onnx {
namespace {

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

 private:
  Model model_;
  ModelInterface interface_;
};

}  // namespace

std::shared_ptr<const language::Prelude> AsPrelude(Model model) {
  return std::make_shared<const ModelPrelude>(std::move(model));
}

}  // namespace gradwire::onnx
