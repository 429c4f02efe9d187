// Arithmetic on sets, as a table: a row for each parameter, a column for each set, and programs
// that are applied to every row in turn. One plan does it all. Views must outlive the table.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "core/language/program.h"
#include "core/sets/entry.h"

namespace gradwire {

// Those of an AdamW step. With an allocation for each row, a large table is all over the heap.
inline constexpr int kUsualColumns = 5;

struct Cell {
  DType dtype = DType::kFloat32;
  Entry entry;  // An absent one reads as zeros.
};

struct TableRow {
  absl::string_view name;  // For messages.
  TensorType type;         // The parameter's. Each cell has its shape.
  absl::InlinedVector<Cell, kUsualColumns> cells;
  int group = 0;
  // Whether nothing else refers to the first cell's buffer. A kParameter result that changes a few
  // of its rows is then written into it.
  bool may_overwrite = false;
  // Stands in where there is no row, so that the programs are checked and totals are 0.
  bool is_placeholder = false;
};

// One program, which reads columns and writes them. It may add columns past the cells'.
struct TableStage {
  struct Input {
    absl::string_view name;
    int column = 0;
    std::optional<double> weight;  // Of a gradient set.
  };
  // A value that is no part of the plan.
  struct Number {
    enum class By : uint8_t { kSet, kGroup, kRow };

    absl::string_view name;
    std::vector<double> values;
    By by = By::kSet;
  };
  struct Output {
    absl::string_view name;  // Empty for the value of the last line.
    int column = 0;
    // Whether it must have the parameter's shape. It is then converted to its compute type.
    bool is_entry = true;
  };

  std::shared_ptr<const Program> program;
  int64_t program_id = 0;  // Stands for the program in a plan's key.
  std::vector<Input> inputs;
  std::vector<Number> numbers;
  std::vector<std::map<std::string, Constant>> constants;  // None, or one for each group.
  std::vector<Output> outputs;
};

// A column to deliver after the last stage.
struct TableResult {
  enum class Form : uint8_t {
    // Entries on the device.
    kGradient,   // Of the compute type, and sparse where that is possible.
    kDense,      // Of the compute type.
    kState,      // The same, but one that is still an absent cell's zeros stays absent.
    kParameter,  // Of the parameter's own type.
    // One float64 tensor on the host.
    kWhole,  // The value that all rows share.
    kByRow,  // Each row's one element.
  };

  int column = 0;
  Form form = Form::kGradient;
  absl::string_view name;  // For messages.

  bool is_on_host() const { return form >= Form::kWhole; }
};

struct Table {
  std::vector<TableRow> rows;  // At least one, and all with the same number of cells.
  std::vector<TableStage> stages;
  std::vector<TableResult> results;
  // A column with one number for the whole set. Unless that is 0, nothing is overwritten.
  std::optional<int> veto_column;
  bool deterministic = false;  // Whether repeated rows must add up in a fixed order.
};

}  // namespace gradwire
