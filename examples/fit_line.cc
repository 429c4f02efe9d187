// Fits y = slope * x + offset through the C++ client, from two unequal micro-batches.
// Usage: gradwire-fit-line [HOST:PORT]
#include <cstdlib>
#include <iostream>
#include <utility>
#include <vector>

#include "gradwire/client.h"

namespace {

namespace gw = gradwire::client;

template <typename T>
T OrExit(absl::StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << "error: " << result.status().message() << '\n';
  std::exit(EXIT_FAILURE);
}

gw::Tensor Vector(const std::vector<float>& values) {
  return gw::Tensor::Of<float>({std::ssize(values)}, values);
}

}  // namespace

int main(int argc, char** argv) {
  const gw::Client client = OrExit(gw::Client::Connect(argc > 1 ? argv[1] : gw::kDefaultAddress));
  const gw::Parameters params =
      OrExit(client.CreateParameters({{"slope", Vector({0})}, {"offset", Vector({0})}}));
  const gw::Graph graph = OrExit(client.CreateGraph("loss = mean((slope * x + offset - y) ** 2)"));
  const gw::GradientSet total = OrExit(params.CreateAccumulator());
  const gw::Optimizer optimizer = OrExit(params.CreateOptimizer("sgd", {{"lr", 0.25}}));

  const std::pair<gw::Tensor, gw::Tensor> micro_batches[] = {
      {Vector({-1}), Vector({-2})}, {Vector({0, 1, 2}), Vector({1, 4, 7})}};
  for (int step = 0; step < 50; ++step) {
    for (const auto& [x, y] : micro_batches) {
      OrExit(graph.Gradient(params, {{"x", x}, {"y", y}}, {.into = total, .weight = x.shape()[0]}));
    }
    OrExit(optimizer.Step(total, {.average = true, .clear = true}));
  }

  for (const auto& [name, value] : OrExit(params.Fetch())) {
    std::cout << name << " = " << OrExit(value.ToVector<float>())[0] << '\n';
  }
}
