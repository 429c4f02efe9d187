#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "hwy/targets.h"

namespace gradwire::cpu {

// Runs each test once for every instruction set that is both compiled in and present.
class OnEachTarget : public testing::TestWithParam<int64_t> {
 public:
  static std::string Name(const testing::TestParamInfo<int64_t>& info) {
    return hwy::TargetName(info.param);
  }

 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

#define GW_TEST_ON_EACH_TARGET(Suite)                                                          \
  using Suite = OnEachTarget;                                                                  \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           OnEachTarget::Name)

}  // namespace gradwire::cpu
