#include "core/language/functions/function.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/language/error.h"
#include "core/language/runtime/conversions.h"

namespace gradwire::language {
namespace {

// Other names that NumPy, JAX and PyTorch have for parameters.
constexpr auto kSynonyms = std::to_array<std::pair<absl::string_view, absl::string_view>>({
    {"a", "x"},
    {"input", "x"},
    {"dim", "axis"},
    {"dims", "axis"},
    {"keepdim", "keepdims"},
    {"newshape", "shape"},
    {"size", "shape"},
    {"a_min", "min"},
    {"a_max", "max"},
    {"correction", "ddof"},
    {"p", "rate"},
    {"target", "labels"},
    {"N", "n"},
    {"M", "m"},
    {"weight", "kernel"},
    {"weight", "scale"},
    {"bias", "shift"},
    {"kernel_size", "size"},
    {"num_groups", "groups"},
    {"attn_mask", "mask"},
    {"is_causal", "causal"},
});

}  // namespace

Function::Function(const FunctionRow& row) : call(row.call) {
  bool by_position = true;
  for (absl::string_view text : absl::StrSplit(row.parameters, ", ")) {
    const bool starred = absl::ConsumePrefix(&text, "*");
    const bool optional = absl::ConsumeSuffix(&text, "=");
    if (!text.empty()) {
      parameters.push_back({.name = text, .required = !optional && !starred, .variadic = starred});
      if (by_position) ++positional_count;
    }
    by_position &= !starred;
  }
}

Object Function::Call(Context& context, const CallArguments& given) const {
  constexpr int64_t kStepsPerCall = 8;
  context.Charge(kStepsPerCall);
  return call(Arguments(context, *this, given));
}

Arguments::Arguments(Context& context, const Function& function, const CallArguments& given)
    : context_(context),
      function_(function),
      values_(function.parameters.size()),
      given_(values_.size(), false) {
  const absl::Span<const Object> positional = given.positional;
  for (size_t i = 0; i < positional.size(); ++i) {
    if (i == function.positional_count) {
      Fail("expected at most ", i, " positional arguments, found ", positional.size());
    }
    given_[i] = true;
    if (function.parameters[i].variadic) {
      values_[i] = context.NewList(List::Kind::kTuple, positional.subspan(i));
      break;
    }
    values_[i] = positional[i];
  }
  for (const auto& [keyword, value] : given.keywords) {
    const size_t i = PositionOfKeyword(keyword);
    if (given_[i]) Fail("the argument ", Quote(keyword), " is given twice");
    given_[i] = true;
    values_[i] = function.parameters[i].variadic
                     ? context.NewList(List::Kind::kTuple, std::array{value})
                     : value;
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    const Function::Parameter& parameter = function.parameters[i];
    if (given_[i]) continue;
    if (parameter.required) Fail("the argument ", Quote(parameter.name), " is missing");
    if (parameter.variadic) values_[i] = context.NewList(List::Kind::kTuple);
  }
}

size_t Arguments::PositionOf(absl::string_view name) const {
  const std::vector<Function::Parameter>& parameters = function_.parameters;
  return std::find_if(
             parameters.begin(), parameters.end(),
             [&](const Function::Parameter& parameter) { return parameter.name == name; }) -
         parameters.begin();
}

size_t Arguments::PositionOfKeyword(absl::string_view keyword) const {
  size_t position = PositionOf(keyword);
  for (const auto& [synonym, name] : kSynonyms) {
    if (position == values_.size() && synonym == keyword) position = PositionOf(name);
  }
  if (position < values_.size()) return position;
  std::vector<absl::string_view> names;
  names.reserve(values_.size());
  for (const Function::Parameter& parameter : function_.parameters) names.push_back(parameter.name);
  Fail("expected one of the arguments ", QuoteSome(names), ", found ", Quote(keyword),
       Suggestion(keyword, names));
}

const Object& Arguments::operator[](absl::string_view name) const {
  const size_t position = PositionOf(name);
  if (position == values_.size()) {
    Throw(absl::StatusCode::kInternal, absl::StrCat("the function table lacks ", Quote(name)));
  }
  return values_[position];
}

const std::vector<Object>& Arguments::rest(absl::string_view name) const {
  return std::get<List*>((*this)[name])->items;
}

Tensor Arguments::tensor(absl::string_view name) const {
  return ToTensor(context_, (*this)[name], name);
}

Tensor Arguments::tensor(absl::string_view name, double otherwise) const {
  return has(name) ? tensor(name) : Number(graph(), otherwise);
}

std::optional<Tensor> Arguments::optional_tensor(absl::string_view name) const {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

std::vector<Tensor> Arguments::tensors(absl::string_view name) const {
  // Joining keeps a window for each part, which is as large as several items.
  constexpr int kItemsPerPart = 3;
  const std::vector<Object>& items = ToItems(context_, (*this)[name]).items;
  std::vector<Tensor> parts;
  parts.reserve(items.size());
  for (const Object& item : items) {
    context_.ChargeItems(kItemsPerPart);
    parts.push_back(ToTensor(context_, item, name));
  }
  return parts;
}

int64_t Arguments::integer(absl::string_view name) const { return ToInteger((*this)[name], name); }

int64_t Arguments::integer(absl::string_view name, int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

double Arguments::real(absl::string_view name) const { return ToReal((*this)[name], name); }

double Arguments::real(absl::string_view name, double otherwise) const {
  return has(name) ? real(name) : otherwise;
}

bool Arguments::flag(absl::string_view name, bool otherwise) const {
  if (!has(name)) return otherwise;
  if (!IsInteger((*this)[name])) FailExpecting("True or False", name, (*this)[name]);
  return integer(name) != 0;
}

Dims Arguments::dims(absl::string_view name) const {
  const Object& given = (*this)[name];
  const bool packed = function_.parameters[PositionOf(name)].variadic && rest(name).size() == 1;
  return ToDims(packed ? rest(name)[0] : given, name);
}

std::optional<Dims> Arguments::optional_dims(absl::string_view name) const {
  return has(name) ? std::optional(dims(name)) : std::nullopt;
}

std::optional<DType> Arguments::dtype() const {
  return has("dtype") ? std::optional(ToDType((*this)["dtype"])) : std::nullopt;
}

size_t Arguments::choice(absl::string_view name,
                         absl::Span<const absl::string_view> options) const {
  if (!has(name)) return 0;
  if (const auto* text = std::get_if<Text>(&(*this)[name])) {
    const auto* found = std::find(options.begin(), options.end(), text->text);
    if (found != options.end()) return found - options.begin();
  }
  FailExpecting(absl::StrCat("one of ", QuoteSome(options)), name, (*this)[name]);
}

}  // namespace gradwire::language
