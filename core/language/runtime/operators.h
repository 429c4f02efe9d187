// Python's operators, on every kind of object.
#pragma once

#include "absl/strings/string_view.h"
#include "core/language/runtime/context.h"
#include "core/language/syntax/operator.h"

namespace gradwire::language {

Object ApplyOperator(Context& context, Operator op, const Object& operand);
Object ApplyOperator(Context& context, Operator op, const Object& a, const Object& b);

// object[index]
Object GetItem(Context& context, const Object& object, const Object& index);
// object[index] = value, which only a list allows.
void SetItem(const Object& object, const Object& index, const Object& value);
// object.at[index].method(values)
Object UpdateItems(Context& context, const Object& object, const Object& index,
                   absl::string_view method, const Object& values);
// object.name
Object GetAttribute(Context& context, const Object& object, absl::string_view name);

}  // namespace gradwire::language
