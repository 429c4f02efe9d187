// Arguments that stand for tensors: [NAME[:DTYPE]=]VALUE, where VALUE is JSON, a file or @OBJECT.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

struct Argument {
  // The value, if it is one plain number or bool.
  std::optional<Tensor> Number() const;

  std::string name;
  // With its '@'. Empty if the value is tensors.
  std::string object;
  // One without a name, or a file's under their own.
  NamedTensors tensors;
  // Whether it is JSON with no DTYPE, so that its types are only guesses.
  bool is_untyped = false;
};

// With `allow_shapes` a value may be a type such as float32[2,3], which gives a tensor of no bytes.
absl::StatusOr<Argument> ReadArgument(const std::string& text, bool allow_shapes = false);
absl::StatusOr<std::vector<Argument>> ReadArguments(const std::vector<std::string>& texts,
                                                    bool allow_shapes = false);

// The tensors under their full names. Fails if a name comes twice.
absl::StatusOr<NamedTensors> GatherTensors(const std::vector<Argument>& arguments);

// "prefix.name", or whichever of them isn't empty.
std::string JoinNames(const std::string& prefix, const std::string& name);

// Integers and bools become float64.
absl::StatusOr<Tensor> ToFloats(const Tensor& tensor);

// `number` is a bool, int64 or float64 scalar.
Constants::mapped_type ToConstant(const Tensor& number);

}  // namespace gradwire::client
