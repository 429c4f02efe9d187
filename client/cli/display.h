// Text for people.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// A tensor with more elements is shown as a summary.
inline constexpr size_t kMaxShownElements = 100;

using TableRows = std::vector<std::vector<std::string>>;

// Aligns the columns, and makes each cell printable.
std::string FormatTable(const TableRows& rows);

// As Printable, but keeps the lines and their tabs.
std::string PrintableLines(absl::string_view text);

std::string FormatBytes(int64_t bytes);
std::string FormatNumber(double number);
// Such as "1 tensor" and "2 tensors".
std::string FormatCount(int64_t count, absl::string_view noun);

// One for each row.
std::vector<std::string> FormatElements(const Tensor& tensor);

}  // namespace gradwire::client
