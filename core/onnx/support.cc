#include "core/onnx/support.h"

#include <set>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/language/error.h"
#include "core/onnx/data_types.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using language::Quote;

bool IsStandard(absl::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::optional<int64_t> StandardOpset(
    const google::protobuf::RepeatedPtrField<wire::Opset>& opsets) {
  for (const wire::Opset& opset : opsets) {
    if (IsStandard(opset.domain())) return opset.version();
  }
  return std::nullopt;
}

class Survey {
 public:
  Survey(const wire::Model& model, const Functions& functions)
      : model_(model), functions_(functions), model_opset_(OpsetOf(model, nullptr)) {}

  void Run() {
    const wire::Graph& graph = model_.graph();
    if (graph.sparse_initializer_size() > 0) others_.insert("sparse initializers");
    for (const wire::Tensor& tensor : graph.initializer()) NoteType(tensor.data_type());
    for (const wire::ValueInfo& input : graph.input()) NoteInput(input);
    for (const wire::Node& node : graph.node()) NoteNode(node, model_opset_);
    while (!unread_.empty()) {
      const wire::Function& function = *unread_.back();
      unread_.pop_back();
      const int64_t opset = StandardOpset(function.opset_import()).value_or(model_opset_);
      for (const wire::Attribute& each : function.attribute_proto()) NoteAttribute(each);
      for (const wire::Node& node : function.node()) NoteNode(node, opset);
    }
  }

  std::vector<std::string> Findings() const {
    std::vector<std::string> findings(others_.begin(), others_.end());
    const auto add = [&](absl::string_view kind, const std::set<std::string>& names) {
      if (names.empty()) return;
      findings.insert(findings.begin(), absl::StrCat("the ", kind, names.size() > 1 ? "s " : " ",
                                                     absl::StrJoin(names, ", ")));
    };
    add("type", types_);
    add("operator", operators_);
    return findings;
  }

 private:
  void NoteType(int64_t data_type) {
    if (!DTypeOf(data_type)) types_.insert(DataTypeName(data_type));
  }

  void NoteInput(const wire::ValueInfo& input) {
    if (input.type().has_tensor_type()) return NoteType(input.type().tensor_type().elem_type());
    others_.insert(absl::StrCat("the input ", Quote(input.name()), ", which is not a tensor"));
  }

  void NoteAttribute(const wire::Attribute& attribute) {
    if (attribute.has_t()) NoteType(attribute.t().data_type());
  }

  void NoteNode(const wire::Node& node, int64_t opset) {
    for (const wire::Attribute& attribute : node.attribute()) NoteAttribute(attribute);
    if (const wire::Function* function = functions_.Find(node)) {
      if (called_.insert(function).second) unread_.push_back(function);
    } else if (!IsStandard(node.domain())) {
      operators_.insert(Quote(absl::StrCat(node.domain(), ".", node.op_type())));
    } else if (const Operator* op = FindOperator(node.op_type())) {
      NoteUse(*op, node, opset);
    } else {
      operators_.insert(Quote(node.op_type()));
    }
  }

  void NoteUse(const Operator& op, const wire::Node& node, int64_t opset) {
    if (opset < 1) language::Fail("the model imports no opset of ONNX's own operators");
    if (opset > kNewestOpset) {
      others_.insert(absl::StrCat("opset ", opset, " (the newest known is ", kNewestOpset, ")"));
    } else if (opset < op.since) {
      operators_.insert(absl::StrCat(Quote(op.name), " before opset ", op.since));
    } else {
      for (const wire::Attribute& attribute : node.attribute()) NoteSetting(op, attribute);
    }
  }

  void NoteSetting(const Operator& op, const wire::Attribute& attribute) {
    const std::string& name = attribute.name();
    if ((name == "to" || name == "dtype") && attribute.has_i()) NoteType(attribute.i());
    if (absl::c_linear_search(absl::StrSplit(op.attributes, ' '), name)) return;
    others_.insert(absl::StrCat("the attribute ", Quote(name), " of ", op.name));
  }

  const wire::Model& model_;
  const Functions& functions_;
  const int64_t model_opset_;
  absl::flat_hash_set<const wire::Function*> called_;
  std::vector<const wire::Function*> unread_;
  std::set<std::string> operators_;
  std::set<std::string> types_;
  std::set<std::string> others_;
};

}  // namespace

Functions::Functions(wire::Model& model) {
  for (wire::Function& function : *model.mutable_functions()) {
    const Key key = {function.domain(), function.name(), function.overload()};
    if (!functions_.emplace(key, &function).second) {
      language::Fail("the model defines the function ", Quote(function.name()), " twice");
    }
  }
}

wire::Function* Functions::Find(const wire::Node& node) const {
  const auto found = functions_.find(Key(node.domain(), node.op_type(), node.overload()));
  return found == functions_.end() ? nullptr : found->second;
}

int64_t OpsetOf(const wire::Model& model, const wire::Function* function) {
  const auto own = function == nullptr ? std::nullopt : StandardOpset(function->opset_import());
  return own ? *own : StandardOpset(model.opset_import()).value_or(0);
}

void CheckSupported(const wire::Model& model, const Functions& functions) {
  Survey survey(model, functions);
  survey.Run();
  const std::vector<std::string> findings = survey.Findings();
  if (findings.empty()) return;
  language::Throw(absl::StatusCode::kUnimplemented,
                  "the model uses what Gradwire doesn't support: " + absl::StrJoin(findings, "; "));
}

}  // namespace gradwire::onnx
