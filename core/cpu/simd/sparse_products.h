// The inner loops of a float32 matrix product that passes over the zeros of its left factor.
#pragma once

#include <cstdint>

#include "core/cpu/view.h"

namespace gradwire::cpu {

// A matrix in memory. One of its strides is 1.
template <typename T>
struct Grid {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  T* At(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Grid Block(Range down, Range across) const {
    return {At(down.begin, across.begin), down.size(), across.size(), row_stride, column_stride};
  }
  Grid Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  Grid<const T> ReadOnly() const { return {data, rows, columns, row_stride, column_stride}; }
};

// A few of the right factor's columns, and the same of the result's.
struct SparsePanel {
  Grid<const float> right;
  Grid<float> result;
  bool adds = false;
  Grid<const float> next_right;  // To prefetch. May be empty.
};

struct SparseRoutines {
  int lanes;
  int panel_columns;  // The most that `multiply` takes.

  // For a left factor of up to this size.
  int64_t (*scratch_bytes)(int64_t rows, int64_t columns);
  // Copies the factor to `scratch` and notes its zeros, for any number of panels.
  void (*prepare)(const Grid<const float>& left, std::byte* scratch);
  // False, with the result undefined, if the right factor has an element that is not finite: a zero
  // times that is not zero.
  bool (*multiply)(const SparsePanel& panel, std::byte* scratch);
};

// Null where the instruction set has none.
const SparseRoutines* FindSparseRoutines();

}  // namespace gradwire::cpu
