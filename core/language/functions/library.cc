#include "core/language/functions/library.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <numbers>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

struct Table {
  Table() {
    for (const absl::Span<const FunctionRow> rows :
         {DerivativeFunctions(), ElementwiseFunctions(), ReductionFunctions(), OrderFunctions(),
          LayerFunctions(), ShapeFunctions(), CreationFunctions(), PythonFunctions(),
          SetFunctions()}) {
      for (const FunctionRow& row : rows) Add(row);
    }
    for (const DType dtype : kAllDTypes) objects.emplace(DTypeName(dtype), dtype);
    for (const char* name : {"np", "jnp", "numpy", "math"}) objects.emplace(name, Library());
    objects.emplace("pi", std::numbers::pi);
    objects.emplace("inf", std::numeric_limits<double>::infinity());
    objects.emplace("nan", std::numeric_limits<double>::quiet_NaN());
    objects.emplace("newaxis", None());
    for (const auto& [name, object] : objects) names.push_back(name);
    std::sort(names.begin(), names.end());
  }

  void Add(const FunctionRow& row) {
    const Function& function = functions.emplace_back(row);
    for (const absl::string_view name : absl::StrSplit(row.names, ' ')) {
      objects.emplace(name, Builtin{name, &function});
    }
  }

  std::deque<Function> functions;
  absl::flat_hash_map<absl::string_view, Object> objects;
  std::vector<absl::string_view> names;
};

const Table& TheTable() {
  static const Table* const kTable = new Table();  // Never destroyed: calls may outlive main.
  return *kTable;
}

}  // namespace

std::optional<Object> FindBuiltin(absl::string_view name) {
  const auto found = TheTable().objects.find(name);
  if (found == TheTable().objects.end()) return std::nullopt;
  return found->second;
}

Object GetLibraryAttribute(absl::string_view name) {
  if (name == "e") return std::numbers::e;
  if (name == "bool_") return DType::kBool;
  if (name == "linalg") return Library();
  const std::optional<Object> found = FindBuiltin(name);
  if (!found) Fail("there is no function ", Quote(name), Suggestion(name, BuiltinNames()));
  return *found;
}

const std::vector<absl::string_view>& BuiltinNames() { return TheTable().names; }

}  // namespace gradwire::language
