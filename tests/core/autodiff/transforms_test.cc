// Forward mode, batching and residuals on random graphs, each against a simpler way to get the
// same.
#include "core/autodiff/batch.h"
#include "core/autodiff/forward.h"
#include "core/autodiff/residuals.h"
#include "core/autodiff/reverse.h"
#include "core/base/math.h"
#include "core/compiler/compile.h"
#include "core/cpu/cpu_device.h"
#include "core/graph/primitives.h"
#include "core/reference/evaluate.h"
#include "tests/support/checks.h"
#include "tests/support/random_graph.h"

namespace gradwire::test {
namespace {

constexpr uint64_t kSeeds = 200;
constexpr Tolerance kRounding = {.relative = 1e-9, .absolute = 1e-9};

// A random float64 program, to which a test adds nodes.
struct Subject {
  explicit Subject(uint64_t seed) : random(seed) {
    const Call call = RandomGraph(seed, {.float64_only = true});
    trace = Unroll(call).value();
    for (const auto& [name, value] : trace.inputs) {
      inputs.push_back(call.tensors.at(name));
      if (IsFloat(value.dtype())) by.push_back(value);
    }
  }

  Value loss() const { return trace.outputs[0]; }
  Value RandomInput(const Shape& shape) {
    return trace.graph->AddInput(inputs.emplace_back(random.Tensor(DType::kFloat64, shape)).type);
  }
  std::vector<Seed> RandomSeeds() {
    std::vector<Seed> seeds;
    seeds.reserve(by.size());
    for (const Value x : by) seeds.push_back({x, RandomInput(x.shape())});
    return seeds;
  }

  // The sum of each gradient of `y` times its seed.
  Value GradientAlong(Value y, absl::Span<const Seed> seeds) const {
    const auto gradients = Gradients(y, FullLike(y, 1), by);
    Value total = Full(*trace.graph, {DType::kFloat64, {}}, 0.0);
    for (int i = 0; i < Count(by); ++i) {
      if (!gradients[i]) continue;
      const Value terms = Reshape(*gradients[i] * seeds[i].tangent, {by[i].element_count()});
      total = total + Reshape(Reduce(Combiner::kSum, terms, {0}), {});
    }
    return total;
  }

  static Value TangentAlong(Value y, absl::Span<const Seed> seeds) {
    return Tangents({y}, seeds)[0].value_or(FullLike(y, 0));
  }

  HostTensor OnReference(Value y) const {
    return reference::Evaluate(*trace.graph, {y}, inputs)->at(0);
  }

  HostTensor OnDevice(Device& device, Value y) const {
    CallStats stats;
    std::vector<Argument> arguments;
    arguments.reserve(inputs.size());
    for (const HostTensor& input : inputs) arguments.emplace_back(absl::string_view(input.bytes));
    const auto executable = device.Load(Compile(*trace.graph, {y}).value(), {}, stats).value();
    return {y.type(),
            std::get<std::string>(executable->Run(arguments, {Residence::kHost}, stats)->at(0))};
  }

  Random random;
  Trace trace;
  std::vector<HostTensor> inputs;
  std::vector<Value> by;
};

TEST(ForwardModeTest, AgreesWithReverseModeToSecondOrder) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Subject subject(seed);
    Value y = subject.loss();
    for (int order = 1; order <= 2; ++order) {
      const std::vector<Seed> seeds = subject.RandomSeeds();
      const Value forward = Subject::TangentAlong(y, seeds);
      y = subject.GradientAlong(y, seeds);
      EXPECT_TRUE(IsClose(subject.OnReference(forward), subject.OnReference(y), kRounding))
          << "seed " << seed << ", order " << order;
    }
  }
}

TEST(BatchTest, EqualsALoopWhicheverInputsVary) {
  constexpr int64_t kSize = 3;
  const std::unique_ptr<Device> device = OpenCpuDevice();
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Subject subject(seed);
    const Value y = subject.GradientAlong(subject.loss(), subject.RandomSeeds()) + subject.loss();
    Replacements batches;
    for (const auto& [name, x] : subject.trace.inputs) {
      if (subject.random.Chance(0.4)) continue;
      // Indices must stay in range, so integers vary only as far as the graph can tell.
      const Shape shape = Batched(x.shape(), kSize);
      batches[x.id()] =
          IsFloat(x.dtype()) ? x + 0.01 * subject.RandomInput(shape) : BroadcastTo(x, shape);
    }

    std::vector<double> expected;
    for (int64_t i = 0; i < kSize; ++i) {
      Replacements one;
      for (const auto& [id, batch] : batches) {
        const Shape& shape = subject.trace.graph->node(id).type.shape;
        const Window window = {Batched(Dims(shape.size(), 0), i), Dims(shape.size() + 1, 1)};
        one[id] = Reshape(Slice(batch, window, Batched(shape, 1)), shape);
      }
      expected.push_back(subject.OnReference(Substitute({y}, one)[0]).ToDoubles()[0]);
    }
    EXPECT_TRUE(IsClose(subject.OnDevice(*device, Batch({y}, batches, kSize)[0]),
                        MakeVector(DType::kFloat64, expected), kRounding))
        << "seed " << seed;
  }
}

TEST(ResidualsTest, LeaveTheGradientNoForwardArithmeticToRepeat) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Subject subject(seed);
    Graph& graph = *subject.trace.graph;
    const NodeId forward_size = graph.size();
    Replacements kept;
    for (const Value residual : Residuals({subject.loss()}, subject.by)) {
      kept[residual.id()] = graph.AddInput(residual.type());
    }
    const Value cotangent = graph.AddInput(subject.loss().type());
    for (const auto& gradient : Gradients(subject.loss(), cotangent, subject.by)) {
      if (!gradient) continue;
      const std::vector<bool> live = LiveNodes(graph, Substitute({*gradient}, kept));
      for (NodeId id = 0; id < forward_size; ++id) {
        const Node& node = graph.node(id);
        const bool is_free = node.operands.empty() || node.IsView() || node.Is(Elementwise::kCast);
        EXPECT_TRUE(!live[id] || is_free) << "seed " << seed << ", node " << id;
      }
    }
  }
}

}  // namespace
}  // namespace gradwire::test
