// The input is an ONNX file. It is imported, evaluated and differentiated.
#include "core/onnx/reader.h"
#include "core/onnx/schema.pb.h"
#include "gradwire/v1/derivatives.pb.h"
#include "server/tensor_codec.h"
#include "server/transfers.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/session.h"

namespace gradwire::fuzz {
namespace {

constexpr int64_t kMaxElements = 4096;

// External data is all zeros.
std::optional<v1::ImportedModel> Import(Session& session, const std::string& file) {
  std::vector<v1::ImportOnnxRequest> unsent(2);
  unsent[1].mutable_header()->set_model_size_bytes(std::ssize(file));
  unsent[0].set_chunk(file);
  const auto receive = [&](v1::ImportOnnxRequest& request) {
    if (unsent.empty()) return false;
    request = std::move(unsent.back());
    unsent.pop_back();
    return true;
  };
  std::optional<v1::ImportedModel> model;
  const auto send = [&](const v1::ImportOnnxResponse& reply) {
    if (reply.has_model()) model = reply.model();
    for (const v1::ExternalRange& range : reply.wanted().ranges()) {
      unsent.emplace_back().set_chunk(std::string(std::min(range.size_bytes(), kMaxElements), 0));
    }
    return true;
  };
  session.Run([&](server::Backend& backend, const server::Caller& caller) {
    return server::ImportOnnx(receive, send, backend, caller);
  });
  return model;
}

void AddInput(const onnx::ModelInput& declared, v1::Computation& computation) {
  std::vector<int64_t> shape;
  double count = 1;
  for (const auto& size : declared.shape.value_or(std::vector<onnx::ModelInput::Size>(2))) {
    shape.push_back(size.fixed.value_or(2));
    count *= static_cast<double>(std::max<int64_t>(shape.back(), 1));
  }
  if (count > kMaxElements) return;
  v1::Input& input = *computation.add_inputs();
  input.set_name(declared.name);
  *input.mutable_tensor() = SampleTensor(server::EncodeDType(declared.dtype), shape);
}

void RunModel(const std::string& file) {
  Session session;
  const std::optional<v1::ImportedModel> imported = Import(session, file);
  if (!imported) return;
  std::string without_weights;
  const absl::StatusOr<onnx::Model> model = onnx::ReadModel(file, &without_weights);
  Require(model.ok(), "a model that was imported can be read for saving");

  v1::EvaluateRequest evaluation;
  v1::Computation& computation = *evaluation.mutable_computation();
  computation.set_graph(imported->graph());
  computation.set_seed(1);
  computation.add_parameters()->set_parameters(imported->parameters());
  (*computation.mutable_constants())["training"].set_bool_value(file.size() % 2 == 0);
  for (const onnx::ModelInput& input : model->inputs) AddInput(input, computation);
  for (const auto& output : model->outputs) evaluation.add_outputs()->set_name(output.name);

  v1::ComputeGradientRequest gradient;
  *gradient.mutable_computation() = computation;
  v1::EvaluateResponse values;
  if (!session.Call(evaluation, values) || values.outputs().tensors().empty()) return;
  gradient.set_output(values.outputs().tensors(0).name());
  *gradient.mutable_cotangent() = values.outputs().tensors(0).tensor();
  gradient.add_targets()->set_parameters(imported->parameters());
  for (const v1::Input& input : gradient.computation().inputs()) {
    const bool is_float = input.tensor().dtype() >= v1::DTYPE_FLOAT16;
    if (is_float) gradient.add_input_gradients()->set_name(input.name());
  }
  v1::ComputeGradientResponse reply;
  session.Call(gradient, reply);
}

}  // namespace
}  // namespace gradwire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gradwire::fuzz::RunModel({data, data + size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  gradwire::onnx::wire::Model model;
  if (seed % 8 == 0 || !model.ParseFromArray(data, static_cast<int>(size))) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  gradwire::fuzz::Mutate(model, seed);
  return gradwire::fuzz::Replace(model.SerializeAsString(), data, size, max_size);
}
