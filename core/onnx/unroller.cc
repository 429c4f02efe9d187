#include "core/onnx/unroller.h"

#include <map>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "core/base/math.h"
#include "core/language/prelude.h"
#include "core/onnx/folding.h"
#include "core/onnx/operators/operator.h"
#include "core/onnx/sources.h"

namespace gradwire::onnx {
namespace {

// Arithmetic on shapes is this small, and is better done once here than by a kernel in each call.
constexpr int64_t kMaxElementsFoldedFreely = 64;

class Unroller {
 public:
  Unroller(const Model& model, language::Context& context)
      : model_(model),
        context_(context),
        sources_(model, context),
        mode_{.training = TrainingConstant(), .is_from_pytorch = model.is_from_pytorch},
        values_(model.decides_shape.size()) {}

  void Run() {
    for (int i = 0; i < Count(model_.nodes); ++i) {
      context_.set_location(language::Prelude::LocationOf(i));
      AddNode(model_.nodes[i]);
    }
    // An output may have an input's name, so all are read before any is defined.
    for (const ModelOutput& output : model_.outputs) Read(output.id);
    for (const ModelOutput& output : model_.outputs) {
      context_.bindings().Define(output.name, Read(output.id).tensor);
    }
    for (const auto& [position, tensor] : updated_) {
      context_.bindings().Define(UpdatedName(model_.initializers[position].name), tensor);
    }
  }

 private:
  std::optional<bool> TrainingConstant() const {
    const std::optional<bool> training = TrainingOf(context_.scope().constants);
    const auto is_training = [](const ModelInput& input) { return input.name == "training"; };
    if (context_.scope().tensors.contains("training") &&
        absl::c_none_of(model_.inputs, is_training)) {
      Fail("'training' is bound as a tensor, which switches nothing: give it as a constant");
    }
    if (training == true && model_.shared_statistic) {
      Fail("the model cannot train: ", language::Quote(*model_.shared_statistic),
           " is a running statistic, and is also read as something else. Export it again without "
           "merging initializers that have equal values");
    }
    return training;
  }

  const Operand& Read(ValueId id) {
    if (!values_[id]) values_[id] = sources_.Read(id);
    return *values_[id];
  }

  void AddNode(const ModelNode& node) {
    std::vector<const Operand*> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) operands.push_back(id == kOmitted ? nullptr : &Read(id));
    try {
      context_.Charge(1 + Count(operands));
      Lower(node, operands);
    } catch (const GraphError& error) {
      language::Throw(error.status().code(),
                      absl::StrCat(node.label, ": ", error.status().message(), TypesOf(operands)));
    }
  }

  void Lower(const ModelNode& node, const std::vector<const Operand*>& operands) {
    Operation operation(node, operands, mode_, context_, context_.graph());
    const Results results = node.op->lower(operation);
    if (node.outputs.size() > results.size()) {
      Fail("expected at most ", results.size(), " outputs, found ", node.outputs.size());
    }
    bool decides_shape = false;
    int64_t element_count = 0;
    for (int i = 0; i < Count(node.outputs); ++i) {
      if (node.outputs[i] == kOmitted) continue;
      if (results[i].rank() > kMaxRank) Fail("the result has more than ", kMaxRank, " axes");
      values_[node.outputs[i]] = {.tensor = results[i]};
      decides_shape |= model_.decides_shape[node.outputs[i]];
      element_count += results[i].element_count();
    }
    for (const auto& [operand, step] : operation.moved_statistics())
      Move(node.inputs[operand], step);
    if (decides_shape || (element_count <= kMaxElementsFoldedFreely && IsCheap(node, operands))) {
      Fold(node, operands);
    }
  }

  static bool IsCheap(const ModelNode& node, const std::vector<const Operand*>& operands) {
    for (int i = 0; i < Count(operands); ++i) {
      const Operand* operand = operands[i];
      if (operand == nullptr || node.op->RoleOf(i) == Role::kTypeOnly) continue;
      if (!operand->known || operand->tensor.element_count() > kMaxElementsFoldedFreely) {
        return false;
      }
    }
    return node.op->name != "Dropout";
  }

  // A float that comes from an input stays in the graph, so that its gradient is not lost.
  void Fold(const ModelNode& node, const std::vector<const Operand*>& operands) {
    bool follows_input = false;
    for (int i = 0; i < Count(operands); ++i) {
      follows_input |= operands[i] != nullptr && operands[i]->follows_input &&
                       node.op->RoleOf(i) != Role::kTypeOnly;
    }
    std::vector<HostTensor> results = EvaluateOnHost(node, operands, mode_, context_);
    for (int i = 0; i < Count(node.outputs); ++i) {
      if (node.outputs[i] == kOmitted) continue;
      Operand& value = *values_[node.outputs[i]];
      value.follows_input = follows_input && IsFloat(value.tensor.dtype);
      if (!value.follows_input) value.tensor = Constant(context_.graph(), results[i]);
      value.known = std::move(results[i]);
    }
  }

  // A layer that runs twice moves its statistics twice.
  void Move(ValueId id, const Operation::Step& step) {
    const auto statistic = model_.statistics.find(id);
    if (mode_.training != true || statistic == model_.statistics.end()) return;
    Tensor& running = updated_.try_emplace(statistic->second, Read(id).tensor).first->second;
    const Tensor target = Convert(Unary(Elementwise::kStopGradient, step.towards), TypeOf(running));
    running = running.With(step.momentum * running.value + (1 - step.momentum) * target.value);
  }

  static std::string TypesOf(const std::vector<const Operand*>& operands) {
    constexpr size_t kMaxShown = 8;
    if (operands.empty() || operands.size() > kMaxShown) return "";
    const auto describe = [](std::string* text, const Operand* operand) {
      if (operand == nullptr) return absl::StrAppend(text, "none");
      absl::StrAppend(text, TensorType{operand->tensor.dtype, operand->tensor.shape()}.ToString());
    };
    return absl::StrCat("\n  its inputs are ", absl::StrJoin(operands, ", ", describe));
  }

  const Model& model_;
  language::Context& context_;
  const Sources sources_;
  const Mode mode_;
  std::vector<std::optional<Operand>> values_;
  std::map<int, Tensor> updated_;  // By the initializer's position.
};

}  // namespace

void Unroll(const Model& model, language::Context& context) { Unroller(model, context).Run(); }

std::string UpdatedName(const std::string& statistic) { return statistic + " after training"; }

}  // namespace gradwire::onnx
