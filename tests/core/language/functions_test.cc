// Every function's value, gradient, JVP and second order, by the rows of tests/data/functions.txt.
// The same rows run on the devices, over views too, in tests/core/backends/functions_test.cc.
#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tests/core/language/evaluation.h"
#include "tests/support/function_table.h"

namespace gradwire::test {
namespace {

// Whether `text` has `name(` with no letter before it.
bool Calls(absl::string_view text, const std::string& name) {
  for (size_t at = text.find(name + "("); at != absl::string_view::npos;
       at = text.find(name + "(", at + 1)) {
    if (at == 0 || (!absl::ascii_isalnum(text[at - 1]) && text[at - 1] != '_')) return true;
  }
  return false;
}

HostTensor Rounded(const HostTensor& wide, DType dtype) {
  return MakeTensor(dtype, wide.type.shape, wide.ToDoubles());
}

// What a float64 outcome should be for operands of a narrower `dtype`.
Outcome Narrowed(Outcome outcome, DType dtype) {
  outcome.outputs["y"] = Rounded(outcome.outputs.at("y"), dtype);
  for (Derivatives* derivatives :
       {&outcome.gradients, &outcome.output_tangents, &outcome.gradient_tangents}) {
    for (auto& [name, each] : *derivatives) {
      if (each) each = Rounded(*each, DType::kFloat32);
    }
  }
  return outcome;
}

// With its own gradient as the output. The sine gives a linear function a second derivative.
Call SecondOrder(Call call) {
  absl::StrAppend(&call.text, "\ny = concat(grad(sum(sin(y)), [", absl::StrJoin(call.by, ", "),
                  "]), axis=None)");
  return call;
}

TEST(FunctionsTest, EachHasARow) {
  // These work on whole sets, and are tested through the server.
  const std::set<std::string> elsewhere = {"clip_by_global_norm",
                                           "cosine",
                                           "count_non_finite",
                                           "global_max",
                                           "global_norm",
                                           "gram",
                                           "median",
                                           "pcgrad",
                                           "total",
                                           "weight",
                                           "trimmed_mean",
                                           "weighted_mean"};
  for (const std::string& name : FunctionNames()) {
    const auto calls = [&](const TableRow& row) { return Calls(row.expression, name); };
    EXPECT_NE(std::any_of(FunctionTable().begin(), FunctionTable().end(), calls),
              elsewhere.contains(name))
        << name;
  }
}

TEST(FunctionsTest, GiveTheRecordedValues) {
  for (const TableRow& row : FunctionTable()) {
    absl::string_view value = row.value;
    std::string text = row.call.text;
    if (absl::ConsumePrefix(&value, "digest ")) {
      text += "\ny = [*y.shape, sum(ravel(y) * cos(arange(y.size, dtype=float64)))]";
    }
    EXPECT_TRUE(Gives(text, std::string(value), row.call.tensors));
  }
}

TEST(FunctionsTest, HaveDerivativesThatMatchFiniteDifferences) {
  for (const TableRow& row : FunctionTable()) {
    if (row.call.by.empty()) continue;
    EXPECT_TRUE(MatchesFiniteDifferences(row.call));
    EXPECT_TRUE(MatchesFiniteDifferences(SecondOrder(row.call)));
  }
}

TEST(FunctionsTest, GiveTheSameInNarrowerFloats) {
  for (const TableRow& row : FunctionTable()) {
    if (row.call.by.empty()) continue;
    const Outcome wide = RunOnReference(row.call).value();
    for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      EXPECT_TRUE(Agree(RunOnReference(InType(row.call, dtype)), Narrowed(wide, dtype)))
          << row.expression << " in " << DTypeName(dtype);
    }
  }
}

// A row may be a mistake once its operands are empty, as max(m) is, but not all of a function's.
TEST(FunctionsTest, EachTakesEmptyTensors) {
  std::set<std::string> tried;
  std::set<std::string> worked;
  for (const TableRow& row : FunctionTable()) {
    for (const Call& call : Emptied(row.call)) {
      const absl::Status status = RunOnReference(call).status();
      EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status << "\n" << call;
      for (const std::string& name : FunctionNames()) {
        if (!Calls(row.expression, name)) continue;
        tried.insert(name);
        if (status.ok()) worked.insert(name);
      }
    }
  }
  for (const std::string& name : tried) EXPECT_TRUE(worked.contains(name)) << name;
}

}  // namespace
}  // namespace gradwire::test
