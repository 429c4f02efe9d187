// The built-in names. To add a function, write it in composites/ and give it a row in one of the
// files of this folder.
#pragma once

#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/functions/function.h"

namespace gradwire::language {

absl::Span<const FunctionRow> DerivativeFunctions();
absl::Span<const FunctionRow> ElementwiseFunctions();
absl::Span<const FunctionRow> ReductionFunctions();
absl::Span<const FunctionRow> OrderFunctions();
absl::Span<const FunctionRow> LayerFunctions();
absl::Span<const FunctionRow> ShapeFunctions();
absl::Span<const FunctionRow> CreationFunctions();
absl::Span<const FunctionRow> PythonFunctions();
absl::Span<const FunctionRow> SetFunctions();

// A function, a dtype, a constant such as `pi`, or `np`.
std::optional<Object> FindBuiltin(absl::string_view name);
// What follows `np.`: the same, and a few names too common to take from programs.
Object GetLibraryAttribute(absl::string_view name);
// All that FindBuiltin finds, sorted.
const std::vector<absl::string_view>& BuiltinNames();

}  // namespace gradwire::language
