#pragma once

#include <memory>
#include <vector>

#include "tests/support/checks.h"

namespace gradwire::test {

// A call that is loaded once, and run any number of times on tensors of the same types.
class LoadedCall {
 public:
  LoadedCall(Device& device, const Call& call) : trace_(Unroll(call).value()) {
    CallStats unused;
    executable_ = device.Load(Compile(*trace_.graph, trace_.outputs).value(), {}, unused).value();
  }

  // Gives the first output.
  absl::StatusOr<HostTensor> Run(const Tensors& tensors, CallStats& stats) const {
    std::vector<Argument> arguments(trace_.inputs.size());
    for (const auto& [name, value] : trace_.inputs) {
      arguments[value.node().index] = tensors.at(name).bytes;
    }
    auto results =
        executable_->Run(arguments, std::vector(trace_.outputs.size(), Residence::kHost), stats);
    if (!results.ok()) return results.status();
    return HostTensor{trace_.outputs[0].type(), std::get<std::string>(results->front())};
  }

 private:
  Trace trace_;
  std::unique_ptr<Executable> executable_;
};

// A small classifier's loss: an upload, a matmul, kernels, an index check and a download.
inline Call ClassifierCall(int64_t rows, uint64_t seed) {
  Random random(seed);
  return {.text = "loss = cross_entropy(tanh(x @ w), y)",
          .tensors = {{"x", random.Tensor(DType::kFloat32, {rows, 8})},
                      {"w", random.Tensor(DType::kFloat32, {8, 5})},
                      {"y", random.Tensor(DType::kInt64, {rows}, 0, 4)}}};
}

inline HostTensor ExpectedLoss(const Call& call) {
  return RunOnReference(call).value().outputs.at("loss");
}

}  // namespace gradwire::test
