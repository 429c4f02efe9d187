#include "core/cuda/source_writer.h"

#include <array>
#include <bit>
#include <utility>

namespace gradwire::cuda {

absl::string_view StoredType(DType dtype) {
  static constexpr std::array kNames = {"boolean", "u8",   "int",   "i64",
                                        "f16",     "bf16", "float", "double"};
  return kNames[static_cast<int>(dtype)];
}

absl::string_view HeldType(DType dtype) {
  return dtype == DType::kBool ? "bool" : StoredType(ComputeType(dtype));
}

std::string CombinerType(Combiner combiner) {
  return absl::StrCat("combine_", InfoOf(ElementwiseOf(combiner)).name);
}

std::string SourceWriter::AddParameter(absl::string_view type, Parameter parameter) {
  std::string name = absl::StrCat("p", launch_.parameters.size());
  absl::StrAppend(&signature_, signature_.empty() ? "" : ", ", type, " ", name);
  launch_.parameters.push_back(parameter);
  return name;
}

std::string SourceWriter::Constant(DType dtype, Scalar value) {
  // The compiler can make use of these two. Others often derive from sizes, as a mean's 1 / n does.
  for (const int plain : {0, 1}) {
    if (value == Scalar::Of(dtype, plain)) return absl::StrCat(HeldType(dtype), "(", plain, ")");
  }
  const bool is_single = ComputeType(dtype) == DType::kFloat32;
  return Number(HeldType(dtype), is_single
                                     ? std::bit_cast<uint32_t>(static_cast<float>(value.real()))
                                     : value.integer());
}

Launch SourceWriter::Finish(int64_t blocks_x, int64_t blocks_y) && {
  launch_.source = absl::StrCat("(", signature_, ") {\n", body_, "}\n");
  launch_.blocks_x = blocks_x;
  launch_.blocks_y = blocks_y;
  return std::move(launch_);
}

}  // namespace gradwire::cuda
