#include "client/cli/display.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/formats/elements.h"
#include "client/formats/json_writer.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

std::string FormatElement(const Tensor& tensor, size_t index) {
  if (IsFloatType(tensor.dtype())) return FormatNumber(DoubleAt(tensor, index));
  if (tensor.dtype() == Dtype::kBool) return IntegerAt(tensor, index) != 0 ? "true" : "false";
  return absl::StrCat(IntegerAt(tensor, index));
}

std::string Summarize(const Tensor& tensor) {
  const size_t count = ElementCount(tensor);
  double low = INFINITY;
  double high = -INFINITY;
  // Wide enough for the squares of any doubles.
  long double sum = 0;
  long double squares = 0;
  int64_t nan_count = 0;
  for (size_t i = 0; i < count; ++i) {
    const double value = DoubleAt(tensor, i);
    nan_count += std::isnan(value);
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
    squares += static_cast<long double>(value) * value;
  }
  if (nan_count > 0) return absl::StrCat(nan_count, " of ", count, " are nan");
  return absl::StrCat("min ", FormatNumber(low), ", mean ",
                      FormatNumber(static_cast<double>(sum / count)), ", max ", FormatNumber(high),
                      ", norm ", FormatNumber(static_cast<double>(std::sqrt(squares))));
}

}  // namespace

std::string FormatTable(const TableRows& rows) {
  TableRows shown = rows;
  std::vector<size_t> widths;
  for (std::vector<std::string>& row : shown) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], CountCharacters(row[i]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : shown) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] - CountCharacters(row[i]) + 2, ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string PrintableLines(absl::string_view text) {
  std::string shown;
  while (true) {
    const size_t end = text.find_first_of("\n\t");
    shown += Printable(text.substr(0, end));
    if (end == absl::string_view::npos) return shown;
    shown += text[end];
    text.remove_prefix(end + 1);
  }
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  while (amount >= 1024) {
    amount /= 1024;
    ++prefix;
  }
  return absl::StrFormat("%.1f %ciB", amount, *prefix);
}

std::string FormatNumber(double number) {
  return std::isnan(number) ? "nan" : absl::StrFormat("%.6g", number);
}

std::string FormatCount(int64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::vector<std::string> FormatElements(const Tensor& tensor) {
  const size_t count = ElementCount(tensor);
  if (count > kMaxShownElements) return {Summarize(tensor)};
  size_t width = 0;
  if (tensor.shape().size() > 1) {
    for (size_t i = 0; i < count; ++i) width = std::max(width, FormatElement(tensor, i).size());
  }
  const std::string text = NestElements(tensor, /*break_rows=*/true, [&](size_t index) {
    return absl::StrFormat("%*s", width, FormatElement(tensor, index));
  });
  return absl::StrSplit(text, '\n');
}

}  // namespace gradwire::client
