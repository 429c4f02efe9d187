#include "tests/support/set_graphs.h"

#include <numeric>
#include <utility>

#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire::test {
namespace {

using enum DType;
using enum Elementwise;

Value Widened(Value x) { return Cast(x, ComputeType(x.dtype())); }

Value ElementAt(Value vector, int64_t index) {
  return Reshape(Slice(vector, {{index}, {1}}, {1}), {});
}

Value VectorOf(const std::vector<Value>& scalars) {
  std::vector<Value> pieces;
  std::vector<Window> windows;
  for (const Value scalar : scalars) {
    windows.push_back({{Count(pieces)}, {1}});
    pieces.push_back(Reshape(scalar, {1}));
  }
  return Assemble({Count(pieces)}, pieces, std::move(windows));
}

Value ReduceAll(Combiner combiner, Value x) {
  Dims axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Reshape(Reduce(combiner, x, axes), {});
}

Value SumOfSquares(Value x) {
  const Value wide = Cast(x, kFloat64);
  return ReduceAll(Combiner::kSum, wide * wide);
}

// An input for each parameter, in the type that its gradient has.
std::vector<Value> Entries(SetGraph& set, const std::vector<TensorType>& parameters, double low) {
  Random random(set.inputs.size());
  std::vector<Value> entries;
  entries.reserve(parameters.size());
  for (const auto& [dtype, shape] : parameters) {
    entries.push_back(set.Input(random.Tensor(ComputeType(dtype), shape, low, 1)));
  }
  return entries;
}

}  // namespace

Value SetGraph::Input(HostTensor tensor) {
  return graph->AddInput(inputs.emplace_back(std::move(tensor)).type);
}

absl::StatusOr<Plan> SetGraph::CompileInBatches(CompileOptions options) const {
  options.batches_kernels = true;
  options.in_place_outputs = in_place_outputs;
  return Compile(*graph, outputs, options);
}

std::vector<TensorType> Cycle(const std::vector<TensorType>& types, int count) {
  std::vector<TensorType> parameters(count);
  for (int i = 0; i < count; ++i) parameters[i] = types[i % types.size()];
  return parameters;
}

SetGraph ClippedAdam(const std::vector<TensorType>& parameters) {
  SetGraph set;
  Random random(1);
  const Value settings = set.Input(MakeVector(kFloat64, {0.1, 0.9, 0.99, 0.5}));
  const Value steps = set.Input(random.Tensor(kFloat64, {Count(parameters)}, 1, 9));
  const std::vector<Value> gradients = Entries(set, parameters, -1);
  const std::vector<Value> means = Entries(set, parameters, -1);
  const std::vector<Value> variances = Entries(set, parameters, 0.5);

  std::vector<Value> squares;
  squares.reserve(gradients.size());
  for (const Value gradient : gradients) squares.push_back(SumOfSquares(gradient));
  const Value norm = Apply(kSqrt, ReduceAll(Combiner::kSum, VectorOf(squares)));
  const Value factor = Apply(kMinimum, 1, ElementAt(settings, 3) / norm);
  const Value rate = ElementAt(settings, 0);
  const Value beta1 = ElementAt(settings, 1);
  const Value beta2 = ElementAt(settings, 2);

  for (int i = 0; i < Count(parameters); ++i) {
    const Value p = set.Input(random.Tensor(parameters[i].dtype, parameters[i].shape));
    const auto own = [&](Value number) { return Cast(number, ComputeType(p.dtype())); };
    const auto correction = [&](Value beta) {
      return own(1 - Apply(kPower, beta, ElementAt(steps, i)));
    };
    const Value g = gradients[i] * own(factor);
    const Value m = own(beta1) * means[i] + own(1 - beta1) * g;
    const Value v = own(beta2) * variances[i] + own(1 - beta2) * g * g;
    const Value step = m / correction(beta1) / (Apply(kSqrt, v / correction(beta2)) + 1e-8);
    set.outputs.insert(set.outputs.end(), {Cast(Widened(p) - own(rate) * step, p.dtype()), m, v});
  }
  return set;
}

SetGraph Lars(const std::vector<TensorType>& parameters) {
  SetGraph set;
  const Value rate = set.Input(MakeTensor(kFloat64, {}, {0.1}));
  const std::vector<Value> gradients = Entries(set, parameters, 0.5);
  const std::vector<Value> values = Entries(set, parameters, -1);
  for (int i = 0; i < Count(parameters); ++i) {
    const Value trust = Apply(kSqrt, SumOfSquares(values[i]) / SumOfSquares(gradients[i]));
    set.outputs.push_back(values[i] - Cast(rate * trust, values[i].dtype()) * gradients[i]);
  }
  return set;
}

SetGraph Factored(const std::vector<TensorType>& parameters) {
  SetGraph set;
  for (const Value x : Entries(set, parameters, 0.5)) {
    const auto sums = [&](int axis) {
      return x.rank() > 0 ? Reduce(Combiner::kSum, x, {axis}) : x;
    };
    set.outputs.push_back(x / sums(0) / sums(x.rank() - 1));
  }
  return set;
}

SetGraph Measures(const std::vector<TensorType>& parameters) {
  SetGraph set;
  std::vector<Value> norms;
  std::vector<Value> maxima;
  for (const Value x : Entries(set, parameters, -1)) {
    norms.push_back(Apply(kSqrt, SumOfSquares(x)));
    maxima.push_back(ReduceAll(Combiner::kMax, Cast(x, kFloat64)));
  }
  set.outputs = {VectorOf(norms), ReduceAll(Combiner::kMax, VectorOf(maxima))};
  return set;
}

SetGraph Gram(const std::vector<TensorType>& parameters) {
  constexpr int kSets = 3;
  SetGraph set;
  std::vector<Value> pieces;
  std::vector<Window> windows;
  int64_t length = 0;
  for (int row = 0; row < kSets; ++row) {
    length = 0;
    for (const Value x : Entries(set, parameters, -1)) {
      pieces.push_back(Reshape(Cast(x, kFloat64), {1, x.element_count()}));
      windows.push_back({{row, length}, {1, 1}});
      length += x.element_count();
    }
  }
  const Value matrix = Assemble({kSets, length}, pieces, std::move(windows));
  set.outputs = {Matmul(matrix, Transpose(matrix, {1, 0}))};
  return set;
}

SetGraph SparseSgd(const std::vector<TensorType>& parameters) {
  SetGraph set;
  Random random(1);
  const std::vector<Value> values = Entries(set, parameters, -1);
  const Value rate = set.Input(MakeTensor(kFloat64, {}, {0.1}));
  std::vector<double> rows;
  for (const TensorType& type : parameters) {
    const auto last = static_cast<double>(type.shape[0] - 1);
    rows.insert(rows.end(), {last, 0, last});
  }
  const Value indices = set.Input(MakeVector(kInt64, rows));
  for (int i = 0; i < Count(parameters); ++i) {
    Shape shape = parameters[i].shape;
    shape[0] = 3;
    const Value gradient = set.Input(random.Tensor(values[i].dtype(), shape));
    const Value index = Slice(indices, {{int64_t{3} * i}, {1}}, {3});
    set.outputs.push_back(
        Scatter(Combiner::kSum, values[i], index, -(Cast(rate, gradient.dtype()) * gradient)));
    set.in_place_outputs.push_back(i);
  }
  return set;
}

}  // namespace gradwire::test
