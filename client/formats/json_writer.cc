#include "client/formats/json_writer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/formats/elements.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

template <typename Float>
std::string SpellFloat(Float value) {
  if (std::isnan(value)) return R"("NaN")";
  if (std::isinf(value)) return value > 0 ? R"("Infinity")" : R"("-Infinity")";
  std::array<char, 32> digits{};
  std::string text(digits.data(),
                   std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  // So that it reads back as a float.
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string SpellElement(const Tensor& tensor, size_t index) {
  if (tensor.dtype() == Dtype::kBool) return Json(IntegerAt(tensor, index) != 0).text();
  if (!IsFloatType(tensor.dtype())) return absl::StrCat(IntegerAt(tensor, index));
  const double value = DoubleAt(tensor, index);
  return tensor.dtype() == Dtype::kFloat64 ? SpellFloat(value)
                                           : SpellFloat(static_cast<float>(value));
}

}  // namespace

Json::Json(double value) : text_(SpellFloat(value)) {}

Json::Json(absl::string_view value) {
  const std::string escaped =
      absl::StrReplaceAll(MendUtf8(value), {{"\\", R"(\\)"}, {"\"", R"(\")"}, {"\n", R"(\n)"}});
  // Printable's \uNNNN is JSON's own, and its \xNN needs respelling.
  text_ = absl::StrCat(
      "\"", absl::StrReplaceAll(Printable(escaped), {{R"(\\)", R"(\\)"}, {R"(\x)", R"(\u00)"}}),
      "\"");
}

Json::Json(const Tensor& tensor)
    : text_(NestElements(tensor, /*break_rows=*/false,
                         [&](size_t index) { return SpellElement(tensor, index); })) {}

Json Json::Object(const Fields& fields) {
  Json object;
  object.text_ = "{";
  for (const auto& [key, value] : fields) {
    absl::StrAppend(&object.text_, object.text_.size() > 1 ? ", " : "", Json(key).text(), ": ",
                    value.text());
  }
  object.text_ += "}";
  return object;
}

std::string NestElements(const Tensor& tensor, bool break_rows,
                         absl::FunctionRef<std::string(size_t index)> element) {
  const size_t count = ElementCount(tensor);
  if (count == 0) return "[]";
  const Shape& shape = tensor.shape();
  const size_t rank = shape.size();
  std::string text(rank, '[');
  Shape index(rank);
  for (size_t i = 0;; ++i) {
    text += element(i);
    size_t ended = 0;
    for (; ended < rank && ++index[rank - 1 - ended] == shape[rank - 1 - ended]; ++ended) {
      index[rank - 1 - ended] = 0;
    }
    text.append(ended, ']');
    if (i + 1 == count) return text;
    text += break_rows && ended > 0 ? ",\n" + std::string(rank - ended, ' ') : ", ";
    text.append(ended, '[');
  }
}

}  // namespace gradwire::client
