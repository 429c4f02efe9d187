// What a program's expressions evaluate to while it is unrolled.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/language/composites/selection.h"
#include "core/language/composites/tensor.h"
#include "core/language/program.h"

namespace gradwire::language {

struct Closure;
struct Function;
struct List;

struct None {};
// Points into the program, where equal strings share an address.
struct Text {
  absl::string_view text;
};
struct Builtin {
  absl::string_view name;
  const Function* function = nullptr;
};
// What `checkpoint(f)` gives: `f` is the list's one item.
struct Checkpointed {
  const List* holder = nullptr;
};
// `np` and its kin, whose attributes are the built-in names.
struct Library {};
// The start of bound names, such as `target` for `target.w1`.
struct Prefix {
  absl::string_view name;
};

// Owns nothing: lists and closures live as long as the unrolling does, so they may hold one another
// to any depth and nothing is destroyed by recursion.
using Object = std::variant<None, bool, int64_t, double, Text, DType, Ellipsis, Tensor, List*,
                            Builtin, const Closure*, Checkpointed, Library, Prefix>;

struct List {
  // A slice has three items: start, stop and step.
  enum class Kind : uint8_t { kList, kTuple, kGenerator, kSlice };

  Kind kind = Kind::kList;
  std::vector<Object> items;
};

struct CallArguments {
  std::vector<Object> positional;
  std::vector<std::pair<absl::string_view, Object>> keywords;
};

template <typename Type>
bool Is(const Object& object) {
  return std::holds_alternative<Type>(object);
}

inline bool IsInteger(const Object& object) { return Is<int64_t>(object) || Is<bool>(object); }
inline bool IsNumber(const Object& object) { return IsInteger(object) || Is<double>(object); }

// Null for anything but a list, a tuple or a generator.
List* AsSequence(const Object& object);
// Null for anything but a list of this kind.
List* AsList(const Object& object, List::Kind kind);

Object FromConstant(const Constant& constant);

// For "found ...": "the number 2.5", "a float32 tensor of shape (3,)".
std::string Describe(const Object& object);

}  // namespace gradwire::language
