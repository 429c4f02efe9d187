// The structure of plans over sets. tests/core/backends checks their values.
#include <gmock/gmock.h>

#include "core/graph/primitives.h"
#include "tests/support/set_graphs.h"

namespace gradwire::test {
namespace {

using enum DType;
using testing::HasSubstr;

TEST(BatchingTest, StepsDoNotGrowWithTheParameters) {
  const std::vector<std::vector<TensorType>> sets = {
      {{kFloat32, {}}},
      {{kFloat64, {1}}},
      {{kFloat32, {2}}},
      {{kBFloat16, {4, 4}}},
      {{kFloat32, {0}}, {kFloat32, {1, 1}}},
      {{kFloat32, {1}}, {kFloat16, {5, 3}}, {kFloat64, {7}}}};
  for (const auto build : {ClippedAdam, Lars, Factored, Measures, Gram}) {
    for (const std::vector<TensorType>& types : sets) {
      const Plan few = build(Cycle(types, 10)).CompileInBatches().value();
      const Plan many = build(Cycle(types, 1000)).CompileInBatches().value();
      EXPECT_EQ(many.steps.size(), few.steps.size()) << few;
      EXPECT_LE(few.steps.size(), 4) << few;
    }
  }
}

TEST(BatchingTest, ParametersOfOneTypeShareAKernel) {
  const Plan plan = ClippedAdam(Cycle({{kFloat32, {8, 8}}}, 100)).CompileInBatches().value();
  const auto& update = std::get<KernelBatch>(plan.steps.back());
  EXPECT_EQ(update.members.size(), 100);
  EXPECT_EQ(update.kernels.size(), 1) << plan;
}

TEST(BatchingTest, AClippedStepStoresNoTensorButItsResults) {
  const Plan plan = ClippedAdam(Cycle({{kFloat32, {256, 256}}}, 10)).CompileInBatches().value();
  EXPECT_LT(plan.arena_bytes, 256 * 256) << plan;
}

TEST(InPlaceTest, AStepVisitsOnlyItsRows) {
  const Plan plan = SparseSgd({{kFloat32, {10'000, 8}}}).CompileInBatches().value();
  ASSERT_EQ(plan.steps.size(), 1) << plan;
  const auto& batch = std::get<KernelBatch>(plan.steps[0]);
  ASSERT_EQ(batch.members.size(), 1) << plan;
  EXPECT_EQ(ElementCount(batch.kernels[0].dims), 3 * 8);
  EXPECT_EQ(plan.written_inputs, std::vector{0});
  EXPECT_EQ(plan.outputs[0].size_bytes() + plan.arena_bytes, 0);
}

// Why a sparse step can't be compiled once `change` has been made to it and its table.
std::string RefusalAfter(void (*change)(SetGraph& set, Value table)) {
  SetGraph set = SparseSgd({{kFloat32, {4, 4}}});
  change(set, set.outputs[0].operand(0));
  return set.CompileInBatches().status().ToString();
}

TEST(InPlaceTest, AGraphThatCouldFailAfterWritingIsRefused) {
  EXPECT_THAT(RefusalAfter([](SetGraph& set, Value /*table*/) {
                set.outputs.push_back(CheckIndex(set.outputs[0].operand(1), 2, "here"));
              }),
              HasSubstr("checks an index"));
  EXPECT_THAT(RefusalAfter([](SetGraph& set, Value /*table*/) {
                set.outputs.push_back(Matmul(set.outputs[0], set.outputs[0]));
              }),
              HasSubstr("has a matmul"));
}

TEST(InPlaceTest, OnlyAScatterThatHasItsInputToItselfIsAccepted) {
  EXPECT_THAT(RefusalAfter([](SetGraph& set, Value table) { set.outputs.push_back(table * 2); }),
              HasSubstr("something else reads its base"));
  EXPECT_THAT(RefusalAfter([](SetGraph& set, Value table) { set.outputs[0] = table * 2; }),
              HasSubstr("no scatter-add"));
}

}  // namespace
}  // namespace gradwire::test
