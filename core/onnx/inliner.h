#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "core/onnx/model.h"
#include "core/onnx/schema.pb.h"
#include "core/onnx/support.h"

namespace gradwire::onnx {

// Turns a supported graph's nodes into one list, with its functions' bodies in place of their calls
// and with numbers in place of names. Its methods throw GraphError.
class Inliner {
 public:
  Inliner(wire::Model& model, const Functions& functions);

  // A value of the main graph that no node makes.
  ValueId Declare(const std::string& name) { return Define(main_, name, NewValue()); }
  // Takes the bytes of the attributes' tensors.
  std::vector<ModelNode> Run();
  // kOmitted where the main graph has no such value.
  ValueId Find(absl::string_view name) const;
  int value_count() const { return value_count_; }

 private:
  using Attributes = decltype(ModelNode::attributes);

  // The main graph, or one call of a function.
  struct Body {
    int64_t opset = 0;
    int depth = 0;
    std::string caller;  // For labels: " in 'Block'".
    absl::flat_hash_map<absl::string_view, ValueId> values;
    Attributes arguments;
  };

  ValueId NewValue() { return value_count_++; }
  ValueId Define(Body& body, const std::string& name, ValueId id);
  void Spend(const std::string& text);

  void AddNodes(google::protobuf::RepeatedPtrField<wire::Node>& nodes, Body& body);
  void AddNode(wire::Node& message, Body& body);
  // Both give the values of the outputs.
  std::vector<ValueId> AddOperator(ModelNode node, const wire::Node& message);
  std::vector<ValueId> AddCall(wire::Function& function, ModelNode call, const Body& caller);
  Attributes ReadAttributes(google::protobuf::RepeatedPtrField<wire::Attribute>& messages,
                            const Body& body, absl::string_view label);

  wire::Model& model_;
  const Functions& functions_;
  Body main_;
  std::vector<ModelNode> nodes_;
  absl::flat_hash_map<const wire::Attribute*, std::shared_ptr<const Attribute>> attributes_;
  absl::flat_hash_map<const wire::Function*, int64_t> opsets_;
  int value_count_ = 0;
  int64_t work_ = 0;
};

}  // namespace gradwire::onnx
