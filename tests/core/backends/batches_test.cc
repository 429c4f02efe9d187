// Plans over sets of parameters: batched kernels, and writes in place.
#include "core/base/math.h"
#include "core/graph/primitives.h"
#include "core/reference/evaluate.h"
#include "tests/core/backends/devices.h"
#include "tests/support/checks.h"
#include "tests/support/set_graphs.h"

namespace gradwire::test {
namespace {

using enum DType;

const std::vector<TensorType> kMixed = {
    {kFloat32, {7, 9}}, {kFloat64, {3}},    {kFloat16, {2, 3, 4}}, {kFloat32, {}},
    {kBFloat16, {33}},  {kFloat32, {0, 4}}, {kFloat64, {1, 1}},    {kFloat32, {260}}};
const std::vector<TensorType> kTables = {{kFloat32, {50, 6}}, {kFloat64, {9}}, {kFloat32, {1, 1}}};

// A set's graph, loaded, with its inputs on the device.
class LoadedSet {
 public:
  LoadedSet(Device& device, SetGraph set, const LoadOptions& options = {})
      : device_(device), set_(std::move(set)) {
    CallStats unused;
    const Plan plan = set_.CompileInBatches(device.compile_options()).value();
    executable_ = device.Load(plan, options, unused).value();
    std::vector<absl::string_view> bytes;
    bytes.reserve(set_.inputs.size());
    for (const HostTensor& input : set_.inputs) bytes.emplace_back(input.bytes);
    const std::vector<BufferRef> buffers = device_.Upload(bytes, unused).value();
    arguments.assign(buffers.begin(), buffers.end());
  }

  absl::StatusOr<std::vector<Result>> Run() {
    stats = {};
    return executable_->Run(arguments, std::vector(set_.outputs.size(), Residence::kHost), stats);
  }

  testing::AssertionResult RunMatchesReference() {
    absl::StatusOr<std::vector<Result>> found = Run();
    if (!found.ok()) return testing::AssertionFailure() << found.status();
    for (const int output : set_.in_place_outputs) {
      if ((*found)[output] != Result("")) return testing::AssertionFailure() << "a copy came back";
      CallStats unused;
      const BufferRef& written = std::get<BufferRef>(arguments[output]);
      (*found)[output] = device_.Download({written}, unused).value()[0];
    }
    const auto expected = reference::Evaluate(*set_.graph, set_.outputs, set_.inputs).value();
    for (int i = 0; i < Count(expected); ++i) {
      auto result = IsClose({expected[i].type, std::get<std::string>((*found)[i])}, expected[i]);
      if (!result) return result << "\nin output " << i;
    }
    return testing::AssertionSuccess();
  }

  std::vector<Argument> arguments;
  CallStats stats;  // Of the last run.

 private:
  Device& device_;
  SetGraph set_;
  std::unique_ptr<Executable> executable_;
};

void ExpectTheSameTraffic(Device& device, SetGraph few, SetGraph many) {
  LoadedSet small(device, std::move(few));
  LoadedSet large(device, std::move(many));
  EXPECT_TRUE(small.RunMatchesReference());
  EXPECT_TRUE(large.RunMatchesReference());
  EXPECT_EQ(large.stats.launches, small.stats.launches);
  EXPECT_EQ(large.stats.transfers, small.stats.transfers);
  EXPECT_LE(large.stats.launches, 6);
  EXPECT_LE(large.stats.host_waits, 1);
}

TEST_P(DeviceTest, AThousandParametersStepInAsManyLaunchesAsTen) {
  ExpectTheSameTraffic(device(), ClippedAdam(Cycle(kMixed, 10)), ClippedAdam(Cycle(kMixed, 1000)));
}

TEST_P(DeviceTest, AThousandScalarsStepInAsManyLaunchesAsTen) {
  const std::vector<TensorType> scalars = {{kFloat32, {1}}, {kFloat32, {}}};
  ExpectTheSameTraffic(device(), ClippedAdam(Cycle(scalars, 10)),
                       ClippedAdam(Cycle(scalars, 1000)));
}

TEST_P(DeviceTest, ReductionsOfEveryKindShareLaunches) {
  for (const auto build : {Lars, Factored, Measures, Gram}) {
    ExpectTheSameTraffic(device(), build(Cycle(kMixed, 10)), build(Cycle(kMixed, 100)));
  }
}

TEST_P(DeviceTest, LargeMembersOfABatchRunBesideSmallOnes) {
  const std::vector<TensorType> parameters = {
      {kFloat32, {5}}, {kFloat32, {300, 257}}, {kFloat32, {}}, {kFloat64, {3, 9001}}};
  for (const auto build : {ClippedAdam, Factored, Measures, Gram}) {
    EXPECT_TRUE(LoadedSet(device(), build(parameters)).RunMatchesReference());
  }
}

TEST_P(DeviceTest, ARepeatedBatchFollowsItsInputsToNewAddresses) {
  LoadedSet set(device(), Lars(kMixed));
  for (int run = 0; run < 3; ++run) EXPECT_TRUE(set.RunMatchesReference());
  const std::vector<Result> before = set.Run().value();
  // The first parameter and its gradient.
  std::swap(set.arguments[1], set.arguments[1 + kMixed.size()]);
  const std::vector<Result> after = set.Run().value();
  EXPECT_NE(after[0], before[0]);
  EXPECT_EQ(after[1], before[1]);
}

TEST_P(DeviceTest, ABadIndexInABatchIsReportedAsItIsAlone) {
  Random random(1);
  Call call{.text = "loss = sum(a[good]) + sum(b[bad])",
            .tensors = {{"a", random.Tensor(kFloat32, {4, 3})},
                        {"b", random.Tensor(kFloat32, {5})},
                        {"good", MakeVector(kInt64, {0, 3})},
                        {"bad", MakeVector(kInt64, {1, 2, 5})}}};
  call.batches_kernels = true;
  const absl::Status expected = RunOnReference(call).status();
  EXPECT_EQ(expected.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(RunOnDevice(device(), call).status(), expected);
}

TEST_P(DeviceTest, SparseStepsWriteIntoTheirInputsInOneLaunch) {
  for (const bool deterministic : {false, true}) {
    for (const int count : {10, 1000}) {
      LoadedSet set(device(), SparseSgd(Cycle(kTables, count)), {.deterministic = deterministic});
      EXPECT_TRUE(set.RunMatchesReference());
      EXPECT_EQ(set.stats.launches, 1);
    }
  }
}

TEST_P(DeviceTest, OtherOutputsSeeWhatWasWrittenInPlace) {
  SetGraph graph = SparseSgd(kTables);
  graph.outputs.push_back(graph.outputs[0]);
  graph.outputs.push_back(graph.outputs[1] * 2);
  EXPECT_TRUE(LoadedSet(device(), std::move(graph)).RunMatchesReference());
}

TEST_P(DeviceTest, AnInputOnTheHostIsNeverWrittenInPlace) {
  LoadedSet set(device(), SparseSgd(kTables));
  const Argument on_device = set.arguments[1];
  const std::string on_host(kTables[1].size_bytes(), '\0');
  set.arguments[1] = absl::string_view(on_host);
  EXPECT_EQ(set.Run().status().code(), absl::StatusCode::kInternal);
  set.arguments[1] = on_device;
  EXPECT_TRUE(set.RunMatchesReference()) << "the refused run wrote something";
}

}  // namespace
}  // namespace gradwire::test
