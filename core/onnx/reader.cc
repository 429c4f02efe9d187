#include "core/onnx/reader.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "core/graph/graph.h"
#include "core/language/error.h"
#include "core/language/utf8.h"
#include "core/onnx/data_types.h"
#include "core/onnx/inliner.h"
#include "core/onnx/pytorch_constants.h"
#include "core/onnx/roles.h"
#include "core/onnx/stored_tensor.h"
#include "core/onnx/support.h"
#include "core/onnx/wire_check.h"

namespace gradwire::onnx {
namespace {

constexpr size_t kMaxPublicNameBytes = 1024;

// For the names that clients see.
bool IsPublicName(const std::string& name) {
  return !name.empty() && name.size() <= kMaxPublicNameBytes && language::IsUtf8(name);
}

std::string Named(absl::string_view kind, const std::string& name) {
  std::string what = absl::StrCat("the ", kind, " ", language::Quote(name));
  if (IsPublicName(name)) return what;
  language::Fail(what, " needs a name of 1 to ", kMaxPublicNameBytes, " bytes of UTF-8");
}

ModelInput ReadInput(const wire::ValueInfo& message, ValueId id) {
  const std::string what = Named("input", message.name());
  const wire::TensorType& type = message.type().tensor_type();
  ModelInput input = {.name = message.name(), .id = id, .dtype = *DTypeOf(type.elem_type())};
  if (!type.has_shape()) return input;
  if (type.shape().dim_size() > kMaxRank)
    language::Fail(what, " has more than ", kMaxRank, " axes");
  input.shape.emplace();
  for (const wire::Dimension& size : type.shape().dim()) {
    // Some exporters write an open size as 0 or -1, and a fixed one as a name made of digits.
    int64_t fixed = size.dim_value();
    if (!size.has_dim_value() && !absl::SimpleAtoi(size.dim_param(), &fixed)) fixed = 0;
    input.shape->push_back({fixed > 0 ? std::optional(fixed) : std::nullopt, size.dim_param()});
  }
  return input;
}

std::vector<ModelOutput> ReadOutputs(const wire::Graph& graph, const Inliner& inliner) {
  std::vector<ModelOutput> outputs;
  absl::flat_hash_set<absl::string_view> seen;
  for (const wire::ValueInfo& output : graph.output()) {
    const std::string what = Named("output", output.name());
    const ValueId id = inliner.Find(output.name());
    if (id == kOmitted) language::Fail("no node makes ", what);
    if (seen.insert(output.name()).second) outputs.push_back({output.name(), id});
  }
  if (outputs.empty()) language::Fail("the model has no output");
  return outputs;
}

std::vector<std::string> NamesOfValues(const wire::Graph& graph, const Inliner& inliner) {
  std::vector<std::string> names(inliner.value_count());
  for (const wire::Node& node : graph.node()) {
    for (const std::string& name : node.output()) {
      if (IsPublicName(name)) names[inliner.Find(name)] = name;
    }
  }
  return names;
}

Model ReadMessage(wire::Model& message) {
  if (!message.has_graph()) language::Fail("the file is not an ONNX model: it has no graph");
  const Functions functions(message);
  CheckSupported(message, functions);

  Model model = {.is_from_pytorch = message.producer_name() == "pytorch"};
  wire::Graph& graph = *message.mutable_graph();
  Inliner inliner(message, functions);
  for (wire::Tensor& tensor : *graph.mutable_initializer()) {
    model.initializers.push_back({tensor.name(), inliner.Declare(tensor.name()),
                                  TakeTensor(tensor, Named("initializer", tensor.name()))});
  }
  FixPyTorchConstants(graph, model.initializers);
  const int initializer_count = inliner.value_count();
  for (const wire::ValueInfo& input : graph.input()) {
    const ValueId earlier = inliner.Find(input.name());
    if (earlier != kOmitted && earlier < initializer_count) continue;
    model.inputs.push_back(ReadInput(input, inliner.Declare(input.name())));
  }
  model.nodes = inliner.Run();
  model.outputs = ReadOutputs(graph, inliner);
  AssignRoles(model, NamesOfValues(graph, inliner));
  return model;
}

// Reading takes the tensors' bytes out of the message, so all but the initializers is copied first.
Model ReadAndKeep(wire::Model& message, std::string& without_weights) {
  if (!message.has_graph()) return ReadMessage(message);  // It fails.
  auto& initializers = *message.mutable_graph()->mutable_initializer();
  google::protobuf::RepeatedPtrField<wire::Tensor> held;
  held.Swap(&initializers);
  wire::Model kept = message;
  held.Swap(&initializers);
  Model model = ReadMessage(message);

  // Those past the file's own are copies, which need the bytes of their originals.
  absl::flat_hash_set<TensorType> copied_types;
  for (size_t i = initializers.size(); i < model.initializers.size(); ++i) {
    const Initializer& copy = model.initializers[i];
    if (model.decides_shape[copy.id]) copied_types.insert(copy.stored.tensor.type);
  }
  for (int i = 0; i < initializers.size(); ++i) {
    const Initializer& read = model.initializers[i];
    wire::Tensor& tensor = *kept.mutable_graph()->add_initializer();
    if (read.stored.external) {
      tensor = initializers[i];
      continue;
    }
    tensor.set_name(read.name);
    tensor.set_data_type(initializers[i].data_type());
    *tensor.mutable_dims() = initializers[i].dims();
    if (model.decides_shape[read.id] || copied_types.contains(read.stored.tensor.type)) {
      tensor.set_raw_data(read.stored.tensor.bytes);
    } else {
      MarkExternal(tensor, "parameters");
    }
  }
  if (!kept.SerializeToString(&without_weights)) language::Fail("the model is too large to keep");
  return model;
}

}  // namespace

absl::StatusOr<Model> ReadModel(std::string bytes, std::string* without_weights) {
  return CatchErrors([&]() -> absl::StatusOr<Model> {
    CheckWireFormat(bytes);
    wire::Model message;
    if (!message.ParseFromString(bytes)) language::Fail("the file is not a whole ONNX model");
    std::string().swap(bytes);
    return without_weights ? ReadAndKeep(message, *without_weights) : ReadMessage(message);
  });
}

std::vector<StoredTensor*> ExternalConstants(Model& model) {
  std::vector<StoredTensor*> tensors;
  absl::flat_hash_set<const StoredTensor*> seen;
  const auto add = [&](StoredTensor& stored) {
    if (stored.external && seen.insert(&stored).second) tensors.push_back(&stored);
  };
  for (Initializer& initializer : model.initializers) {
    if (model.decides_shape[initializer.id]) add(initializer.stored);
  }
  for (const ModelNode& node : model.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* stored = std::get_if<std::shared_ptr<StoredTensor>>(&*attribute)) {
        add(**stored);
      }
    }
  }
  return tensors;
}

absl::Status FillExternal(StoredTensor& stored, std::string bytes) {
  return CatchErrors([&] {
    stored.tensor.bytes = std::move(bytes);
    CheckElements(stored.tensor, "the file " + language::Quote(stored.external->location));
    stored.external.reset();
    return absl::OkStatus();
  });
}

}  // namespace gradwire::onnx
