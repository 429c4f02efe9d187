#include "client/cli/arguments.h"

#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/failures.h"
#include "client/cli/files.h"
#include "client/formats/elements.h"
#include "client/formats/json_tensors.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

std::optional<Tensor> ParseShapeOnly(absl::string_view text) {
  const size_t open = text.find('[');
  const std::optional<Dtype> dtype = ParseDtype(text.substr(0, open));
  if (!dtype || open == absl::string_view::npos || !absl::ConsumeSuffix(&text, "]")) {
    return std::nullopt;
  }
  Shape shape;
  for (const absl::string_view size :
       absl::StrSplit(text.substr(open + 1), ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(size, &shape.emplace_back())) return std::nullopt;
  }
  return Tensor(*dtype, shape, "");
}

absl::Status ReadFileValue(const std::string& path, Argument& argument) {
  if (absl::EndsWithIgnoreCase(path, ".onnx")) {
    return UsageError(Quoted(path), " is a model: give it as the graph, or to `put` by itself");
  }
  ASSIGN_OR_RETURN(TensorFile file, LoadTensors(path));
  argument.tensors = std::move(file.tensors);
  argument.is_untyped = file.format == FileFormat::kJson;
  if (argument.name.empty() && argument.tensors.size() == 1 && argument.tensors[0].first.empty()) {
    argument.name = std::filesystem::path(path).stem();
  }
  return absl::OkStatus();
}

absl::Status ReadValue(const std::string& value, bool allow_shapes, Argument& argument) {
  if (absl::StartsWith(value, "@")) {
    argument.object = value;
    return absl::OkStatus();
  }
  if (const std::optional<Tensor> shaped = ParseShapeOnly(value)) {
    if (!allow_shapes)
      return UsageError(Quoted(value), " has no values, so it suits only `explain`");
    argument.tensors = {{"", *shaped}};
    return absl::OkStatus();
  }
  absl::StatusOr<NamedTensors> literal = ReadJsonTensors(value);
  if (literal.ok()) {
    argument.tensors = *std::move(literal);
    argument.is_untyped = true;
    return absl::OkStatus();
  }
  if (IsReadablePath(value) || FormatOfPath(value)) return ReadFileValue(value, argument);
  if (value.find_first_of("[{") == 0) {
    return UsageError(Quoted(value), ": ", literal.status().message());
  }
  return UsageError(Quoted(value),
                    " is not a JSON number or list, a file that exists, or an @OBJECT");
}

absl::Status ConvertArgument(Dtype dtype, Argument& argument) {
  if (!argument.object.empty()) return UsageError("an @OBJECT keeps its own types");
  for (auto& [name, tensor] : argument.tensors) {
    if (!name.empty() && !IsFloatType(tensor.dtype())) continue;
    absl::StatusOr<Tensor> converted = Convert(tensor, dtype);
    if (!converted.ok()) {
      return UsageError(Quoted(JoinNames(argument.name, name)), ": ", converted.status().message());
    }
    tensor = *std::move(converted);
  }
  argument.is_untyped = false;
  return absl::OkStatus();
}

}  // namespace

std::optional<Tensor> Argument::Number() const {
  if (!is_untyped || tensors.size() != 1) return std::nullopt;
  const auto& [own_name, tensor] = tensors.front();
  if (!own_name.empty() || !tensor.shape().empty()) return std::nullopt;
  return tensor;
}

absl::StatusOr<Argument> ReadArgument(const std::string& text, bool allow_shapes) {
  Argument argument;
  std::string value = text;
  std::optional<Dtype> dtype;
  // Paths and objects' names can have an '=' too.
  if (const size_t equals = text.find('=');
      equals != std::string::npos && text.front() != '@' && !IsReadablePath(text)) {
    value = text.substr(equals + 1);
    argument.name = text.substr(0, equals);
    if (const size_t colon = argument.name.rfind(':'); colon != std::string::npos) {
      dtype = ParseDtype(argument.name.substr(colon + 1));
      if (dtype) argument.name.resize(colon);
    }
  }
  RETURN_IF_ERROR(ReadValue(value, allow_shapes, argument));
  if (dtype) RETURN_IF_ERROR(ConvertArgument(*dtype, argument));
  if (!IsUtf8(argument.name))
    return UsageError("the name ", Quoted(argument.name), " is not UTF-8");
  return argument;
}

absl::StatusOr<std::vector<Argument>> ReadArguments(const std::vector<std::string>& texts,
                                                    bool allow_shapes) {
  std::vector<Argument> arguments;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(arguments.emplace_back(), ReadArgument(text, allow_shapes));
  }
  return arguments;
}

absl::StatusOr<NamedTensors> GatherTensors(const std::vector<Argument>& arguments) {
  NamedTensors tensors;
  std::set<std::string> names;
  for (const Argument& argument : arguments) {
    for (const auto& [own_name, tensor] : argument.tensors) {
      const std::string name = JoinNames(argument.name, own_name);
      if (name.empty()) {
        return UsageError("a value has no name: write NAME=VALUE, with no spaces or in quotes");
      }
      if (!names.insert(name).second) return UsageError("the name ", Quoted(name), " comes twice");
      tensors.emplace_back(name, tensor);
    }
  }
  return tensors;
}

std::string JoinNames(const std::string& prefix, const std::string& name) {
  return absl::StrCat(prefix, prefix.empty() || name.empty() ? "" : ".", name);
}

absl::StatusOr<Tensor> ToFloats(const Tensor& tensor) {
  return Convert(tensor, IsFloatType(tensor.dtype()) ? tensor.dtype() : Dtype::kFloat64);
}

Constants::mapped_type ToConstant(const Tensor& number) {
  if (number.dtype() == Dtype::kBool) return IntegerAt(number, 0) != 0;
  if (number.dtype() == Dtype::kInt64) return IntegerAt(number, 0);
  return DoubleAt(number, 0);
}

}  // namespace gradwire::client
