#pragma once

#include <gtest/gtest.h>

#include <string>

#include "core/device/device.h"

namespace gradwire::test {

// Runs each test on the CPU, and on CUDA where the build has it.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  static Device& device();
};

}  // namespace gradwire::test
