#include "core/language/composites/einsum_equation.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/math.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

constexpr absl::string_view kEllipsis = "...";

// The letters of one operand or of the output, on each side of its ellipsis.
struct Subscript {
  explicit Subscript(absl::string_view text) : before(text.substr(0, text.find(kEllipsis))) {
    has_ellipsis = before.size() < text.size();
    if (has_ellipsis) after = text.substr(before.size() + kEllipsis.size());
    for (const absl::string_view letters : {before, after}) {
      if (!std::all_of(letters.begin(), letters.end(), absl::ascii_isalpha)) {
        Fail("expected letters and at most one '...' in a subscript, found ", Quote(text));
      }
    }
  }

  int letter_count() const { return Count(before) + Count(after); }

  // The ellipsis's axes are numbered from its end, where broadcasting lines them up.
  Labels With(int ellipsis_rank) const {
    Labels labels(before);
    for (int number = ellipsis_rank; number > 0; --number) labels += static_cast<char>(number);
    return absl::StrCat(labels, after);
  }

  absl::string_view before;
  absl::string_view after;
  bool has_ellipsis = false;
};

std::string Describe(char label) {
  return absl::ascii_isalpha(label) ? Quote(std::string(1, label)) : Quote(kEllipsis);
}

void AddInput(absl::string_view text, const Tensor& operand, Equation& equation) {
  const Subscript subscript(text);
  const int ellipsis_rank = operand.rank() - subscript.letter_count();
  if (ellipsis_rank < 0 || ellipsis_rank > (subscript.has_ellipsis ? kMaxRank : 0)) {
    Fail("expected a letter for each axis of shape ", ShapeToString(operand.shape()), ", found ",
         Quote(text));
  }
  const Labels& labels = equation.inputs.emplace_back(subscript.With(ellipsis_rank));
  for (int axis = 0; axis < operand.rank(); ++axis) {
    const int64_t own = operand.shape()[axis];
    const int64_t first = operand.shape()[labels.find(labels[axis])];
    int64_t& size = equation.sizes.try_emplace(labels[axis], own).first->second;
    if (own != first || (own != size && own != 1 && size != 1)) {
      Fail("expected one size for ", Describe(labels[axis]), ", found ",
           own != first ? first : size, " and then ", own, " in shape ",
           ShapeToString(operand.shape()));
    }
    if (size == 1) size = own;
  }
}

int EllipsisRank(const Equation& equation) {
  return static_cast<int>(
      std::distance(equation.sizes.begin(), equation.sizes.upper_bound(kMaxRank)));
}

// The ellipsis, and then the letters that occur once, in alphabetical order.
Labels ImplicitOutput(const Equation& equation) {
  std::map<char, int64_t> counts;
  for (const Labels& labels : equation.inputs) {
    for (const char label : labels) ++counts[label];
  }
  Labels output = Subscript(kEllipsis).With(EllipsisRank(equation));
  for (const auto& [label, count] : counts) {
    if (count == 1 && absl::ascii_isalpha(label)) output += label;
  }
  return output;
}

Labels ExplicitOutput(absl::string_view text, const Equation& equation) {
  const Subscript subscript(text);
  Labels output = subscript.With(subscript.has_ellipsis ? EllipsisRank(equation) : 0);
  for (size_t i = 0; i < output.size(); ++i) {
    if (!equation.sizes.contains(output[i])) {
      Fail("the output's ", Describe(output[i]), " is in no operand's subscript");
    }
    if (output.find(output[i]) < i) Fail("the output has ", Describe(output[i]), " twice");
  }
  return output;
}

}  // namespace

Equation Equation::Parse(absl::string_view subscripts, absl::Span<const Tensor> operands) {
  const std::string text = absl::StrReplaceAll(subscripts, {{" ", ""}});
  const std::vector<absl::string_view> sides = absl::StrSplit(text, absl::MaxSplits("->", 1));
  const std::vector<absl::string_view> inputs = absl::StrSplit(sides[0], ',');
  if (inputs.size() != operands.size()) {
    Fail("expected ", inputs.size(), " operands for ", Quote(subscripts), ", found ",
         operands.size());
  }
  Equation equation;
  for (size_t i = 0; i < inputs.size(); ++i) AddInput(inputs[i], operands[i], equation);
  equation.output =
      sides.size() == 1 ? ImplicitOutput(equation) : ExplicitOutput(sides[1], equation);
  return equation;
}

}  // namespace gradwire::language
