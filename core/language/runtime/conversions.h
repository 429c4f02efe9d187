// From objects to what functions need. `role` names the argument in the message where one fails.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/language/runtime/context.h"

namespace gradwire::language {

[[noreturn]] void FailExpecting(absl::string_view expected, absl::string_view role,
                                const Object& found);

int64_t ToInteger(const Object& object, absl::string_view role);
double ToReal(const Object& object, absl::string_view role);
// Python's truth. A tensor has none while the program is unrolled.
bool ToCondition(const Object& object);
DType ToDType(const Object& object);
// One integer, or at most kMaxRank of them in a list.
Dims ToDims(const Object& object, absl::string_view role);
std::vector<int64_t> ToIntegers(Context& context, const Object& object, absl::string_view role);

// A tensor, a number, or nested lists of them.
Tensor ToTensor(Context& context, const Object& object, absl::string_view role);
// The same, except that an empty list holds integers.
Tensor ToIndexTensor(Context& context, const Object& object, absl::string_view role);
// What a `for` runs over: a sequence's items, or a tensor's rows.
const List& ToItems(Context& context, const Object& object);

SliceBounds ToSliceBounds(const List& slice);
std::vector<IndexItem> ToIndex(Context& context, const Object& object);

}  // namespace gradwire::language
