#include "core/onnx/inliner.h"

#include <utility>

#include "core/base/math.h"
#include "core/language/error.h"
#include "core/onnx/operators/operator.h"
#include "core/onnx/stored_tensor.h"

namespace gradwire::onnx {
namespace {

using language::Fail;
using language::Quote;

constexpr int kMaxCallDepth = 64;
// A few nested functions can stand for any number of nodes. A node with its names costs about 10.
constexpr int64_t kMaxInliningWork = 4'000'000;

enum AttributeType : uint8_t {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kFloats = 6,
  kInts = 7,
  kStrings = 8,
};

Attribute TakeAttribute(wire::Attribute& message, absl::string_view label) {
  const std::string what = absl::StrCat("the attribute ", Quote(message.name()), " of ", label);
  switch (message.type()) {
    case kFloat: return double{message.f()};
    case kInt: return message.i();
    case kString: return message.s();
    case kFloats: return std::vector<double>(message.floats().begin(), message.floats().end());
    case kInts: return std::vector<int64_t>(message.ints().begin(), message.ints().end());
    case kStrings: return std::vector(message.strings().begin(), message.strings().end());
    case kTensor:
      if (!message.has_t()) Fail(what, " lacks its tensor");
      return std::make_shared<StoredTensor>(TakeTensor(*message.mutable_t(), what));
    default: Fail(what, " has the type ", message.type(), ", which no supported operator takes");
  }
}

}  // namespace

Inliner::Inliner(wire::Model& model, const Functions& functions)
    : model_(model), functions_(functions), main_{.opset = OpsetOf(model, nullptr)} {}

std::vector<ModelNode> Inliner::Run() {
  AddNodes(*model_.mutable_graph()->mutable_node(), main_);
  return std::move(nodes_);
}

ValueId Inliner::Find(absl::string_view name) const {
  const auto found = main_.values.find(name);
  return found == main_.values.end() ? kOmitted : found->second;
}

ValueId Inliner::Define(Body& body, const std::string& name, ValueId id) {
  Spend(name);
  if (!body.values.emplace(name, id).second) {
    Fail("two values", body.caller, " are named ", Quote(name));
  }
  return id;
}

void Inliner::Spend(const std::string& text) {
  work_ += 1 + std::ssize(text) / 256;
  if (work_ <= kMaxInliningWork) return;
  language::Refuse("with its functions written out, the model has more than ", kMaxInliningWork,
                   " nodes, operands and attributes");
}

void Inliner::AddNodes(google::protobuf::RepeatedPtrField<wire::Node>& nodes, Body& body) {
  for (wire::Node& node : nodes) AddNode(node, body);
}

void Inliner::AddNode(wire::Node& message, Body& body) {
  for (const auto* text : {&message.op_type(), &message.domain(), &message.overload()})
    Spend(*text);
  wire::Function* function = functions_.Find(message);
  const bool has_name = !message.name().empty() || message.output().empty();
  ModelNode node = {
      .opset = static_cast<int>(body.opset),
      .label = absl::StrCat(function != nullptr ? "the call" : message.op_type() + " node",
                            has_name ? " " : " that makes ",
                            Quote(has_name ? message.name() : message.output(0)), body.caller)};
  for (const std::string& name : message.input()) {
    Spend(name);
    const auto found = body.values.find(name);
    if (found == body.values.end() && !name.empty()) {
      Fail(node.label, " reads ", Quote(name),
           ", which is no input, no initializer and no output of an earlier node");
    }
    node.inputs.push_back(name.empty() ? kOmitted : found->second);
  }
  node.attributes = ReadAttributes(*message.mutable_attribute(), body, node.label);

  const std::string label = node.label;
  const std::vector<ValueId> outputs = function != nullptr
                                           ? AddCall(*function, std::move(node), body)
                                           : AddOperator(std::move(node), message);
  if (message.output_size() > Count(outputs)) {
    Fail(label, " has ", message.output_size(), " outputs, and its function ", outputs.size());
  }
  for (int i = 0; i < message.output_size(); ++i) {
    if (!message.output(i).empty()) Define(body, message.output(i), outputs[i]);
  }
}

std::vector<ValueId> Inliner::AddOperator(ModelNode node, const wire::Node& message) {
  node.op = FindOperator(message.op_type());
  for (const std::string& name : message.output()) {
    Spend(name);
    node.outputs.push_back(name.empty() ? kOmitted : NewValue());
  }
  node.op->CheckOperands(node);
  return nodes_.emplace_back(std::move(node)).outputs;
}

std::vector<ValueId> Inliner::AddCall(wire::Function& function, ModelNode call,
                                      const Body& caller) {
  if (caller.depth >= kMaxCallDepth) {
    Fail("the function ", Quote(function.name()), " calls itself, or calls nest more than ",
         kMaxCallDepth, " deep");
  }
  if (Count(call.inputs) > function.input_size()) {
    Fail(call.label, " has ", call.inputs.size(), " inputs, and its function ",
         function.input_size());
  }
  const auto [opset, is_new] = opsets_.try_emplace(&function);
  if (is_new) opset->second = OpsetOf(model_, &function);
  Body body = {
      .opset = opset->second, .depth = caller.depth + 1, .caller = " in " + Quote(function.name())};
  call.attributes.merge(ReadAttributes(*function.mutable_attribute_proto(), body, call.label));
  body.arguments = std::move(call.attributes);
  call.inputs.resize(function.input_size(), kOmitted);
  for (int i = 0; i < function.input_size(); ++i) Define(body, function.input(i), call.inputs[i]);
  AddNodes(*function.mutable_node(), body);

  std::vector<ValueId> outputs;
  for (const std::string& name : function.output()) {
    Spend(name);
    const auto found = body.values.find(name);
    if (found == body.values.end() || found->second == kOmitted) {
      Fail("no node", body.caller, " makes its output ", Quote(name));
    }
    outputs.push_back(found->second);
  }
  return outputs;
}

Inliner::Attributes Inliner::ReadAttributes(
    google::protobuf::RepeatedPtrField<wire::Attribute>& messages, const Body& body,
    absl::string_view label) {
  Attributes attributes;
  for (wire::Attribute& message : messages) {
    Spend(message.name());
    Spend(message.ref_attr_name());
    std::shared_ptr<const Attribute> value;
    if (!message.ref_attr_name().empty()) {
      const auto argument = body.arguments.find(message.ref_attr_name());
      if (argument == body.arguments.end()) continue;  // The operator's own default then holds.
      value = argument->second;
    } else {
      std::shared_ptr<const Attribute>& taken = attributes_[&message];
      if (taken == nullptr) taken = std::make_shared<Attribute>(TakeAttribute(message, label));
      value = taken;
    }
    if (!attributes.emplace(message.name(), std::move(value)).second) {
      Fail(label, " has the attribute ", Quote(message.name()), " twice");
    }
  }
  return attributes;
}

}  // namespace gradwire::onnx
