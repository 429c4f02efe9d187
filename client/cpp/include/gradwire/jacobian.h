// The options and the results of Graph::Jacobian and Graph::Hessian.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gradwire/handle.h"
#include "gradwire/sets.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// Numbered as in the protocol.
enum class MatrixFormat { kDense = 1, kCsr, kCsc };

// In CSR, row i has the entries from offsets[i] up to offsets[i + 1], and `indices` has their
// columns, ascending. In CSC, rows and columns change places. A result's are int32.
struct SparsityPattern {
  int64_t row_count = 0;
  int64_t column_count = 0;
  Tensor offsets;
  Tensor indices;
  // Set in a result. Equal ids mean equal patterns.
  std::string id;
};

struct JacobianOptions {
  struct Colors {
    Tensor labels;  // An integer for each column or row.
    bool of_rows = false;
  };
  // A frozen tensor with the shape of the values, or of the whole matrix.
  struct Into {
    Parameters parameters;
    std::string name;
  };

  // The variable to differentiate. Empty means `loss`, or else the graph's last variable.
  std::string output;
  // Bound names, in the order of their columns. Empty means the trainable tensors of the sets in
  // `params`, and its inline float tensors.
  Names wrt;
  MatrixFormat format = MatrixFormat::kDense;
  // In place of what the server would find. It refuses wrong ones.
  std::optional<SparsityPattern> pattern;
  std::optional<Colors> colors;
  // An earlier result's. While the pattern stays the same, only the values travel.
  std::optional<SparsityPattern> known_pattern;
  // Takes the values, in place of the result.
  std::optional<Into> into;
  // The most directions in one pass. 0 means as many as fit in memory.
  int64_t chunk_size = 0;

  // These are as in RunOptions, except that no `outputs` means none.
  Names outputs;
  Constants constants;
  std::optional<int64_t> seed;
  bool deterministic = false;
  RequestId request_id;
};

struct JacobianResult {
  struct Columns {
    std::string name;
    int64_t start = 0;
    int64_t stop = 0;
  };

  // The matrix, or a sparse one's entries. No value with `into`.
  std::optional<Tensor> values;
  // No value for a dense matrix.
  std::optional<SparsityPattern> pattern;
  std::vector<Columns> columns;
  // How many derivatives the matrix was read from, in which mode, and in how many batches.
  int64_t color_count = 0;
  bool reverse_mode = false;
  int64_t pass_count = 0;

  // These are as in RunResult.
  TensorMap outputs;
  std::vector<int64_t> versions;
  std::optional<int64_t> seed;
  Stats stats;
};

}  // namespace gradwire::client
