#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/sets/table.h"

namespace gradwire {

// A table's values as the arguments of its plan, and where each is among them. The arguments are
// `numbers`, `indices`, and then the cells' buffers.
struct TableLayout {
  static constexpr int kNone = -1;

  // A buffer of a sparse cell.
  struct Part {
    int64_t capacity = 0;
    // Where in `indices` it says which compact row, or else which row of the parameter, each of its
    // own belongs to. kNone where it lines up already.
    int64_t positions_at = kNone;
  };
  using Cell = absl::InlinedVector<Part, 1>;  // Empty unless it is sparse.
  struct Row {
    absl::InlinedVector<Cell, kUsualColumns> cells;
    // The union of the sparse cells' rows. Null without any, or where it would save little.
    std::shared_ptr<const SparseRows> compact;
    int64_t rows_at = kNone;  // In `indices`: a row number for all the capacity.
    int count_at = kNone;     // In `numbers`: how many of those are real.
  };
  struct Stage {
    std::vector<int> numbers_at;  // For each of its numbers.
    std::vector<int> weights_at;  // For each of its inputs.
  };

  explicit TableLayout(const Table& table);

  std::vector<Row> rows;
  std::vector<Stage> stages;
  std::vector<double> numbers;
  std::vector<int64_t> indices;
  std::vector<const BufferRef*> buffers;  // In the table.

 private:
  void AddStage(const TableStage& stage);
  void AddRow(const TableRow& row);
  int64_t AddPositions(const SparseRows& own, const SparseRows* compact, int64_t room);
};

}  // namespace gradwire
