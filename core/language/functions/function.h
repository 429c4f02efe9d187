// Built-in functions: how one is declared, and how it reads its arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "core/language/runtime/context.h"

namespace gradwire::language {

class Arguments;

// A line of the function table.
struct FunctionRow {
  // Separated by spaces.
  const char* names;
  // As in Python, without the defaults: "x, axis=, *, keepdims=". "*items" takes all the remaining
  // positional arguments. A function whose first parameter is `x` is also a method of tensors.
  const char* parameters;
  Object (*call)(const Arguments& arguments);
};

struct Function {
  struct Parameter {
    absl::string_view name;
    bool required = true;
    bool variadic = false;
  };

  explicit Function(const FunctionRow& row);

  bool IsMethod() const { return parameters[0].name == "x"; }
  Object Call(Context& context, const CallArguments& given) const;

  std::vector<Parameter> parameters;
  size_t positional_count = 0;  // The others can only be given by keyword.
  Object (*call)(const Arguments& arguments);
};

// A call's arguments, by parameter name. One that was left out reads as None. The accessors
// convert, and fail with a message that names the parameter.
class Arguments {
 public:
  Arguments(Context& context, const Function& function, const CallArguments& given);

  Context& context() const { return context_; }
  Graph& graph() const { return context_.graph(); }

  const Object& operator[](absl::string_view name) const;
  bool has(absl::string_view name) const { return !Is<None>((*this)[name]); }
  // Whether None was given, for where that differs from leaving the argument out.
  bool is_none(absl::string_view name) const { return !has(name) && given_[PositionOf(name)]; }
  // What a variadic parameter took.
  const std::vector<Object>& rest(absl::string_view name) const;

  Tensor x() const { return tensor("x"); }
  Tensor tensor(absl::string_view name) const;
  Tensor tensor(absl::string_view name, double otherwise) const;
  std::optional<Tensor> optional_tensor(absl::string_view name) const;
  std::vector<Tensor> tensors(absl::string_view name) const;
  int64_t integer(absl::string_view name) const;
  int64_t integer(absl::string_view name, int64_t otherwise) const;
  double real(absl::string_view name) const;
  double real(absl::string_view name, double otherwise) const;
  bool flag(absl::string_view name, bool otherwise) const;
  // Of a variadic parameter too, so that f(2, 3) is f((2, 3)).
  Dims dims(absl::string_view name) const;
  std::optional<Dims> optional_dims(absl::string_view name) const;
  std::optional<DType> dtype() const;
  // The position of a string among `options`. The first is the default.
  size_t choice(absl::string_view name, absl::Span<const absl::string_view> options) const;

 private:
  size_t PositionOf(absl::string_view name) const;
  size_t PositionOfKeyword(absl::string_view keyword) const;

  Context& context_;
  const Function& function_;
  absl::InlinedVector<Object, 6> values_;
  absl::InlinedVector<bool, 6> given_;
};

}  // namespace gradwire::language
