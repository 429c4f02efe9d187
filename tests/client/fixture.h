// A client of a real server. `value()` throws on a failure, which fails the test with its message.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "gradwire/client.h"
#include "tests/client/proxy.h"
#include "tests/client/server_process.h"

#define ASSERT_OK(...) ASSERT_EQ((__VA_ARGS__), absl::OkStatus())

namespace gradwire::client {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;

inline Tensor Vector(const std::vector<float>& values) {
  return Tensor::Of<float>({std::ssize(values)}, values);
}

template <typename T = float>
std::vector<T> Values(const std::optional<Tensor>& tensor) {
  return tensor.value().ToVector<T>().value();
}

template <std::derived_from<Set> T>
std::vector<float> Fetch(const T& set, const std::string& name = "w") {
  return Values(set.Fetch({name}).value().at(name));
}

template <typename T>
std::vector<float> Fetch(const absl::StatusOr<T>& set, const std::string& name = "w") {
  return Fetch(set.value(), name);
}

template <typename T>
ErrorReason ReasonOf(const absl::StatusOr<T>& result) {
  return ReasonOf(result.status());
}

template <typename T>
std::string MessageOf(const absl::StatusOr<T>& result) {
  return std::string(result.status().message());
}

class Fixture : public ::testing::Test {
 protected:
  // The gradient by `w` is `x`.
  GradientSet GradientAt(const std::vector<float>& x, const GradientOptions& options = {}) {
    return graph_.Gradient(params_, {{"x", Vector(x)}}, options).value().grads.at(0);
  }

  // After a call that carries the releases.
  int64_t HandleCount() {
    params_.Fetch().value();
    return client_.Info().value().handle_count;
  }

  ServerProcess server_;
  Proxy proxy_{server_.address()};
  // Its lease is long, so that no renewal comes between a test's calls.
  const Client client_ = Client::Connect(proxy_.address(), {.lease_ttl = absl::Hours(1)}).value();
  const Parameters params_ =
      client_.CreateParameters({{"w", Vector({1, 2})}, {"s", Vector({1})}}, {.frozen = {"s"}})
          .value();
  const Graph graph_ = client_.CreateGraph("y = w * x * s\nloss = sum(y)").value();
};

}  // namespace gradwire::client
