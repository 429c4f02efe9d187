#pragma once

#include <cstdint>

#include "core/cpu/view.h"

namespace gradwire::cpu {

// A batch of matrix products, cut into blocks for the threads.
class ProductParts {
 public:
  struct Block {
    Range batches;
    Range rows;
    Range columns;
  };

  ProductParts(int64_t batch, int64_t m, int64_t n, int64_t k, int threads);

  // About `parts` of them, each with all the columns.
  ProductParts ByRows(int parts) const;

  double work() const;
  int count() const { return batch_parts_ * row_parts_ * column_parts_; }
  Block operator[](int part) const;

 private:
  int CutBatch(int parts);

  int64_t batch_;
  int64_t m_;
  int64_t n_;
  int64_t k_;
  int batch_parts_ = 1;
  int row_parts_ = 1;
  int column_parts_ = 1;
};

}  // namespace gradwire::cpu
