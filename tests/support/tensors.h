// Host tensors for tests.
#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "core/tensor/host_tensor.h"

namespace gradwire {

// For GoogleTest's messages: the type and the first few elements.
void PrintTo(const HostTensor& tensor, std::ostream* stream);

namespace test {

using Tensors = std::map<std::string, HostTensor>;

// One value for each element, in row-major order.
HostTensor MakeTensor(DType dtype, Shape shape, const std::vector<double>& values);
HostTensor MakeVector(DType dtype, const std::vector<double>& values);

// Gives the same numbers for a seed with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // From `low` to `high`, both included.
  int64_t Integer(int64_t low, int64_t high);
  double Real(double low, double high);
  bool Chance(double probability) { return Real(0, 1) < probability; }

  template <typename Item>
  Item Pick(const std::vector<Item>& items) {
    return items[Integer(0, std::ssize(items) - 1)];
  }

  // Floats from -1 to 1, integers from -4 to 4 (0 to 8 in uint8), and fair bools.
  HostTensor Tensor(DType dtype, Shape shape);
  // Integers include both ends.
  HostTensor Tensor(DType dtype, Shape shape, double low, double high);

 private:
  std::mt19937_64 engine_;
};

}  // namespace test
}  // namespace gradwire
