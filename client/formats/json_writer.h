// Writing JSON. A value is kept as its text, so that a large tensor needs no tree of nodes.
#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// Always valid, and safe to show on a terminal.
class Json {
 public:
  using Fields = std::vector<std::pair<std::string, Json>>;

  Json() : text_("null") {}
  Json(bool value) : text_(value ? "true" : "false") {}
  template <std::integral T>
  Json(T value) : text_(std::to_string(value)) {}
  // With the fewest digits that read back exactly. NaN and the infinities are the strings "NaN",
  // "Infinity" and "-Infinity", as in Protobuf's JSON.
  Json(double value);
  Json(absl::string_view value);
  Json(const char* value) : Json(absl::string_view(value)) {}
  Json(const std::string& value) : Json(absl::string_view(value)) {}
  // As nested lists.
  Json(const Tensor& tensor);
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <typename T>
  Json(const std::vector<T>& items) : text_("[") {
    for (const T& item : items) {
      if (text_.size() > 1) text_ += ", ";
      text_ += Json(item).text();
    }
    text_ += "]";
  }

  static Json Object(const Fields& fields);
  template <typename Pairs>
  static Json ObjectOf(const Pairs& pairs) {
    return Object(Fields(pairs.begin(), pairs.end()));
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Lays a tensor out as nested lists, or as [] if it is empty. With `break_rows` each innermost list
// has a line of its own.
std::string NestElements(const Tensor& tensor, bool break_rows,
                         absl::FunctionRef<std::string(size_t index)> element);

}  // namespace gradwire::client
