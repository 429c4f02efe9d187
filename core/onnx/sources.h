#pragma once

#include "absl/container/flat_hash_map.h"
#include "core/language/runtime/context.h"
#include "core/onnx/model.h"
#include "core/onnx/operators/operation.h"

namespace gradwire::onnx {

// A model's inputs and initializers, as one call binds them.
class Sources {
 public:
  // Both must outlive this.
  Sources(const Model& model, language::Context& context);

  // In the type that the model declares. Throws GraphError where the call's tensor doesn't fit.
  Operand Read(ValueId id) const;

 private:
  Operand ReadInput(const ModelInput& input) const;
  Operand ReadInitializer(const Initializer& initializer) const;
  Operand ReadBound(const std::string& name, DType dtype, ValueId id) const;
  HostTensor ContentsOf(const std::string& name, const Tensor& bound, DType dtype) const;

  const Model& model_;
  language::Context& context_;
  absl::flat_hash_map<ValueId, const ModelInput*> inputs_;
  absl::flat_hash_map<ValueId, const Initializer*> initializers_;
};

}  // namespace gradwire::onnx
