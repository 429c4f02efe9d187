#include "tests/support/function_table.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <stdexcept>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"

namespace gradwire::test {
namespace {

using Pair = std::pair<std::string, std::string>;

HostTensor ValueOf(const std::string& expression, const Tensors& tensors = {}) {
  const Call call{.text = "y = " + expression, .tensors = tensors, .outputs = {"y"}};
  return RunOnReference(call).value().outputs.at("y");
}

Call WithDirection(Call call) {
  Random random(2);
  call.direction.clear();
  for (const std::string& name : call.by) {
    call.direction[name] = random.Tensor(DType::kFloat64, call.tensors.at(name).type.shape);
  }
  return call;
}

Call CallOf(const std::string& expression, const Tensors& operands) {
  Call call{.text = "y = " + expression, .outputs = {"y"}};
  const absl::StatusOr<Trace> trace =
      Unroll({.text = call.text, .tensors = operands, .outputs = {"y"}});
  if (!trace.ok()) throw std::runtime_error(trace.status().ToString());
  for (const Trace::Input& input : trace->inputs) {
    call.tensors[input.name] = operands.at(input.name);
    if (input.value.dtype() == DType::kFloat64 && trace->outputs[0].dtype() == DType::kFloat64) {
      call.by.push_back(input.name);
    }
  }
  call.cotangent = Random(1).Tensor(DType::kFloat64, trace->outputs[0].shape());
  return WithDirection(call);
}

std::vector<TableRow> ReadTable() {
  std::ifstream file("tests/data/functions.txt");
  if (!file) throw std::runtime_error("can't read the function table; run from the project's root");
  Tensors operands;
  std::vector<TableRow> rows;
  for (std::string line; std::getline(file, line);) {
    line = line.substr(0, line.find('#'));
    if (absl::StrContains(line, " =>")) {
      const auto [expression, value] = Pair(absl::StrSplit(line, " => "));
      rows.push_back({expression, value, CallOf(expression, operands)});
    } else if (!line.empty()) {
      const auto [name, expression] = Pair(absl::StrSplit(line, " = "));
      operands[name] = ValueOf(expression);
    }
  }
  return rows;
}

}  // namespace

const std::vector<TableRow>& FunctionTable() {
  static const auto* const kRows = new std::vector(ReadTable());
  return *kRows;
}

Call InType(Call call, DType dtype) {
  for (auto& [name, tensor] : call.tensors) {
    if (!IsFloat(tensor.type.dtype)) continue;
    tensor = ValueOf(absl::StrCat("astype(x, ", DTypeName(dtype), ")"), {{"x", tensor}});
  }
  if (!IsFloat(dtype)) call.by.clear();
  return WithDirection(call);
}

Call Strided(Call call) {
  for (auto& [name, tensor] : call.tensors) {
    tensor = ValueOf("repeat(flip(x).T, 2, axis=-1)", {{"x", tensor}});
    call.text = absl::Substitute("$0 = flip($0[..., ::2].T)\n$1", name, call.text);
  }
  return WithDirection(call);
}

Call Broadcast(Call call) {
  for (const auto& [name, tensor] : call.tensors) {
    call.text = absl::Substitute("$0 = broadcast_to($0[..., :1], $0.shape)\n$1", name, call.text);
  }
  return call;
}

std::vector<Call> Emptied(const Call& call) {
  std::set<int64_t> sizes;
  for (const auto& [name, tensor] : call.tensors) {
    sizes.insert(tensor.type.shape.begin(), tensor.type.shape.end());
  }
  std::vector<Call> calls;
  for (const int64_t size : sizes) {
    Call& empty = calls.emplace_back(call);
    empty.cotangent = std::nullopt;
    for (auto& [name, tensor] : empty.tensors) {
      std::replace(tensor.type.shape.begin(), tensor.type.shape.end(), size, int64_t{0});
      tensor.bytes.resize(tensor.type.size_bytes());
    }
    empty = WithDirection(empty);
  }
  return calls;
}

}  // namespace gradwire::test
