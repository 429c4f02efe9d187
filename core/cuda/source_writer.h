#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/cuda/launch.h"

namespace gradwire::cuda {

// The prelude's names for a dtype in memory and in registers, and for a combiner.
absl::string_view StoredType(DType dtype);
absl::string_view HeldType(DType dtype);
std::string CombinerType(Combiner combiner);

// Collects one kernel's text and parameters. Nothing that a client wrote passes through here.
class SourceWriter {
 public:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    body_.append(2 * static_cast<size_t>(depth_), ' ');
    absl::StrAppend(&body_, parts..., "\n");
  }

  // Starts a block, such as a loop.
  template <typename... Parts>
  void Open(const Parts&... parts) {
    Line(parts..., " {");
    ++depth_;
  }

  void Close() {
    --depth_;
    Line("}");
  }

  // Each returns an expression: the name of a new parameter, or a literal.
  std::string AddParameter(absl::string_view type, Parameter parameter);
  std::string Number(absl::string_view type, int64_t value) {
    return AddParameter(type, {.value = value});
  }
  std::string Constant(DType dtype, Scalar value);

  Launch Finish(int64_t blocks_x, int64_t blocks_y) &&;

 private:
  Launch launch_;
  std::string signature_;
  std::string body_;
  int depth_ = 1;
};

}  // namespace gradwire::cuda
