// Keeps docs/language.md true.
#include <fstream>
#include <set>
#include <sstream>

#include "absl/strings/str_split.h"
#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

// What lies between the first `start` in the manual and the next `end`.
std::string Passage(const std::string& start, const std::string& end) {
  std::ostringstream contents;
  contents << std::ifstream("docs/language.md").rdbuf();
  const std::string manual = contents.str();
  const std::string rest = manual.substr(manual.find(start)).substr(start.size());
  return rest.substr(0, rest.find(end));
}

Call Example(int64_t rows_of_w1) {
  Random random(1);
  return {.text = Passage("```python\n", "```"),
          .tensors = {{"x", random.Tensor(DType::kUInt8, {32, 28, 28})},
                      {"labels", random.Tensor(DType::kInt64, {32}, 0, 2)},
                      {"w1", random.Tensor(DType::kFloat64, {rows_of_w1, 10})},
                      {"b1", random.Tensor(DType::kFloat64, {10})},
                      {"w2", random.Tensor(DType::kFloat64, {10, 3})},
                      {"b2", random.Tensor(DType::kFloat64, {3})}},
          .by = {"w1", "b1", "w2", "b2"},
          .outputs = {"loss", "accuracy"},
          .constants = {{"training", true}}};
}

TEST(ManualTest, ItsExampleRuns) { EXPECT_TRUE(MatchesFiniteDifferences(Example(784))); }

TEST(ManualTest, ItsErrorIsWhatTheExampleGives) {
  EXPECT_EQ(std::string(Unroll(Example(100)).status().message()),
            Passage("led there.\n\n```\n", "\n```"));
}

// The tables have their functions in code spans in the first column.
TEST(ManualTest, ListsTheFunctionsThatThereAre) {
  std::set<std::string> listed;
  std::istringstream section(Passage("\n## Functions\n", "\n## "));
  for (std::string line; std::getline(section, line);) {
    if (!line.starts_with("| `")) continue;
    const std::vector<std::string> parts = absl::StrSplit(line.substr(0, line.find(" | ")), '`');
    for (size_t i = 1; i < parts.size(); i += 2)
      listed.insert(parts[i].substr(0, parts[i].find('(')));
  }
  EXPECT_EQ(std::vector<std::string>(listed.begin(), listed.end()), FunctionNames());
}

}  // namespace
}  // namespace gradwire::test
