// The input is a graph's text. It is evaluated, and then differentiated in one of several ways.
#include <cstddef>
#include <cstdint>

#include "gradwire/v1/algebra.pb.h"
#include "gradwire/v1/derivatives.pb.h"
#include "gradwire/v1/graph.pb.h"
#include "gradwire/v1/jacobian.pb.h"
#include "gradwire/v1/parameters.pb.h"
#include "tests/fuzz/session.h"

namespace gradwire::fuzz {
namespace {

// seeds.py knows these names.
v1::CreateParametersRequest Operands() {
  v1::CreateParametersRequest request;
  const auto add = [&](const char* name, v1::Dtype dtype, std::initializer_list<int64_t> shape) {
    v1::NamedTensor& named = *request.add_tensors();
    named.set_name(name);
    *named.mutable_tensor() = SampleTensor(dtype, shape);
  };
  add("v", v1::DTYPE_FLOAT32, {3});
  add("p", v1::DTYPE_FLOAT16, {3});
  add("m", v1::DTYPE_FLOAT64, {2, 3});
  add("i", v1::DTYPE_INT64, {3});
  add("line", v1::DTYPE_FLOAT32, {2, 3, 7});
  add("image", v1::DTYPE_FLOAT32, {2, 4, 5, 6});
  add("w1", v1::DTYPE_FLOAT32, {2, 3, 4});
  add("w2", v1::DTYPE_FLOAT32, {6, 4, 2, 3});
  return request;
}

template <typename Reply, typename Request>
std::optional<Reply> Ask(Session& session, Request request) {
  Reply reply;
  return session.Call(request, reply) ? std::optional(std::move(reply)) : std::nullopt;
}

void Differentiate(Session& session, const v1::Computation& computation,
                   const v1::NamedTensor& output, size_t way) {
  const std::string& parameters = computation.parameters(0).parameters();
  v1::ComputeGradientRequest gradient;
  *gradient.mutable_computation() = computation;
  gradient.set_output(output.name());
  *gradient.mutable_cotangent() = output.tensor();
  gradient.add_targets()->set_parameters(parameters);
  if (way == 0) gradient.mutable_direction()->add_sets()->set_set(parameters);
  if (way == 1) gradient.mutable_computation()->set_check_finite(true);
  Ask<v1::ComputeGradientResponse>(session, gradient);
  if (way != 2) return;

  v1::ComputeJacobianRequest jacobian;
  *jacobian.mutable_computation() = computation;
  jacobian.set_output(output.name());
  jacobian.add_wrt()->set_binding(0);
  jacobian.set_matrix_format(v1::MATRIX_FORMAT_CSR);
  Ask<v1::ComputeJacobianResponse>(session, jacobian);
}

void Combine(Session& session, const std::string& text, const std::string& parameters) {
  v1::CombineRequest request;
  request.mutable_expression()->set_text(text);
  v1::Operand& operand = *request.mutable_expression()->add_operands();
  operand.set_name("g");
  operand.set_set(parameters);
  Ask<v1::CombineResponse>(session, request);
}

void RunText(const std::string& text) {
  Session session;
  const auto created = Ask<v1::CreateParametersResponse>(session, Operands());
  Require(created.has_value(), "the operands are accepted");
  v1::EvaluateRequest request;
  v1::Computation& computation = *request.mutable_computation();
  computation.set_text(text);
  computation.set_seed(1);
  computation.add_parameters()->set_parameters(created->parameters());
  if (const auto reply = Ask<v1::EvaluateResponse>(session, request)) {
    Differentiate(session, computation, reply->outputs().tensors(0), text.size() % 4);
  } else {
    Combine(session, text, created->parameters());
  }
}

}  // namespace
}  // namespace gradwire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gradwire::fuzz::RunText({data, data + size});
  return 0;
}
