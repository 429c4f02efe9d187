// The rows of tests/data/functions.txt, on each device.
#include "tests/core/backends/devices.h"
#include "tests/support/checks.h"
#include "tests/support/function_table.h"

namespace gradwire::test {
namespace {

using enum DType;

void ExpectAgreement(Device& device, const Call& call) {
  const absl::StatusOr<Outcome> expected = RunOnReference(call);
  EXPECT_TRUE(expected.ok() || absl::IsInvalidArgument(expected.status())) << expected.status();
  EXPECT_TRUE(Agree(RunOnDevice(device, call), expected)) << "\n" << call;
}

void ExpectAgreementInEveryForm(Device& device, const Call& call) {
  for (const DType dtype : {kFloat64, kFloat32, kFloat16, kBFloat16}) {
    EXPECT_TRUE(MatchesReference(device, InType(call, dtype)));
  }
  EXPECT_TRUE(MatchesReference(device, Strided(call)));
  EXPECT_TRUE(MatchesReference(device, Broadcast(call)));
  ExpectAgreement(device, InType(call, kInt32));
  for (const Call& empty : Emptied(call)) ExpectAgreement(device, empty);
}

TEST_P(DeviceTest, EveryFunctionMatchesTheReference) {
  for (const TableRow& row : FunctionTable()) {
    if (GetParam() == "cpu") {
      ExpectAgreementInEveryForm(device(), row.call);
    } else {
      // CUDA compiles every kernel, so it gets one form. Other tests cover its views and dtypes.
      EXPECT_TRUE(MatchesReference(device(), InType(row.call, kFloat32)));
    }
  }
}

}  // namespace
}  // namespace gradwire::test
