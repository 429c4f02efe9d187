// Each elementwise primitive against the reference, on awkward values.
#include <cmath>
#include <limits>

#include "core/graph/primitives.h"
#include "core/reference/evaluate.h"
#include "tests/core/backends/devices.h"
#include "tests/support/checks.h"

namespace gradwire::test {
namespace {

using enum DType;

std::vector<double> AwkwardValues(DType dtype) {
  if (dtype == kBool) return {0, 1};
  if (dtype == kUInt8) return {0, 1, 2, 127, 128, 255};
  if (dtype == kInt32) return {0, 1, -1, 2, -2, 3, -7, 40, 300, 0x1p31 - 1, -0x1p31};
  if (dtype == kInt64) return {0, 1, -1, 2, -2, 3, -7, 70, 300, 0x1p31, 0x1p62, -0x1p63};
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> values = {std::nan("")};
  for (const double size :
       {0.0, 1e-30, 1e-4, 0.3, 0.5, 1.0, 2.0, 2.5, 3.0, 9.75, 50.0, 300.25, 1e30, kInfinity}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

// Two inputs that hold every pair of awkward values.
struct Pairs {
  explicit Pairs(DType dtype) {
    std::vector<double> firsts;
    std::vector<double> seconds;
    for (const double first : AwkwardValues(dtype)) {
      for (const double second : AwkwardValues(dtype)) {
        firsts.push_back(first);
        seconds.push_back(second);
      }
    }
    tensors = {MakeVector(dtype, firsts), MakeVector(dtype, seconds)};
    a = graph.AddInput(tensors[0].type);
    b = graph.AddInput(tensors[1].type);
  }

  void ExpectMatch(Device& device, const std::vector<Value>& outputs) const {
    CallStats stats;
    const auto executable = device.Load(Compile(graph, outputs).value(), {}, stats);
    ASSERT_TRUE(executable.ok()) << executable.status();
    const auto found = (*executable)
                           ->Run({tensors[0].bytes, tensors[1].bytes},
                                 std::vector(outputs.size(), Residence::kHost), stats);
    ASSERT_TRUE(found.ok()) << found.status();
    const std::vector<HostTensor> expected = reference::Evaluate(graph, outputs, tensors).value();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Node& node = outputs[i].node();
      const double ulp = node.type.dtype == kFloat64 ? 0x1p-52 : 0x1p-23;
      // These three cancel near their zeros, so the error there is relative to the terms.
      const bool cancels = node.Is(Elementwise::kLgamma) || node.Is(Elementwise::kDigamma) ||
                           node.Is(Elementwise::kLogAddExp);
      EXPECT_TRUE(IsClose({node.type, std::get<std::string>((*found)[i])}, expected[i],
                          Tolerance{.relative = 8 * ulp, .absolute = cancels ? 8 * ulp : 0}))
          << InfoOf(node.elementwise).name << " of " << DTypeName(a.dtype());
    }
  }

  Graph graph;
  std::vector<HostTensor> tensors;
  Value a;
  Value b;
};

TEST_P(DeviceTest, ElementwisePrimitivesMatchTheReference) {
  for (const DType dtype : {kBool, kInt32, kInt64, kFloat32, kFloat64}) {
    Pairs pairs(dtype);
    std::vector<Value> outputs = {
        Select(Apply(Elementwise::kLess, pairs.a, pairs.b), pairs.a, pairs.b)};
    for (auto op = Elementwise::kNegate; op < Elementwise::kSelect;
         op = static_cast<Elementwise>(static_cast<int>(op) + 1)) {
      if (!IsAccepted(InfoOf(op).accepts, dtype)) continue;
      outputs.push_back(InfoOf(op).arity == 1 ? Apply(op, pairs.a) : Apply(op, pairs.a, pairs.b));
    }
    pairs.ExpectMatch(device(), outputs);
  }
}

TEST_P(DeviceTest, AResultDoesNotDependOnItsNeighbours) {
  // A vector's unused lanes hold anything, so otherwise a call would not repeat bit for bit.
  const Call functions{
      .text =
          "y = stack([f(x) for f in (sin, cos, tan, asin, atan, sinh, asinh, tanh, exp, expm1,\n"
          "           log, log1p, log2, erf, lgamma, softplus)] + [x ** x, x % 0.7])[:, ::2]",
      .outputs = {"y"}};
  for (const DType dtype : {kFloat32, kFloat64}) {
    std::vector<double> values = Random(1).Tensor(dtype, {4000}, 0, 70).ToDoubles();
    const auto bits_beside = [&](double neighbour) {
      for (size_t i = 1; i < values.size(); i += 2) values[i] = neighbour;
      Call call = functions;
      call.tensors["x"] = MakeVector(dtype, values);
      return RunOnDevice(device(), call).value().outputs.at("y").bytes;
    };
    const std::string usual = bits_beside(0.5);
    for (const double neighbour : {200.0, 1e7, 1e30, std::nan("")}) {
      EXPECT_TRUE(bits_beside(neighbour) == usual) << DTypeName(dtype) << " beside " << neighbour;
    }
  }
}

TEST_P(DeviceTest, CastsBetweenAllTypesMatchTheReference) {
  for (const DType from : kAllDTypes) {
    Pairs pairs(from);
    std::vector<Value> outputs;
    outputs.reserve(kAllDTypes.size());
    for (const DType to : kAllDTypes) outputs.push_back(Cast(pairs.a, to));
    pairs.ExpectMatch(device(), outputs);
  }
}

TEST_P(DeviceTest, RandomNumbersMatchTheReference) {
  Pairs pairs(kInt64);
  pairs.ExpectMatch(device(),
                    {Uniform(pairs.a, pairs.b, kFloat32), Uniform(pairs.a, pairs.b, kFloat64)});
}

}  // namespace
}  // namespace gradwire::test
