#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "core/cpu/program.h"

namespace gradwire::cpu {

// Appends operations to one stage of a program. Values go in and out as register numbers, and are
// in their lane types. Results are pinned or moved afterwards, by whoever uses them elsewhere.
class StageBuilder {
 public:
  // The stage runs on at most `capacity` points at a time, of the kernel's dims in `axes`.
  StageBuilder(const Kernel& kernel, TileProgram& program, Stage& stage, int64_t capacity,
               Range axes)
      : kernel_(kernel), program_(program), stage_(stage), capacity_(capacity), axes_(axes) {}

  int NewRegister(DType dtype) { return NewRegister(dtype, capacity_); }
  int NewRegister(DType dtype, int64_t elements);
  // Returns the operation's result.
  int Emit(Operation operation);

  // These are splats. A constant is pinned, so that every stage can use it.
  int Constant(DType dtype, Scalar value);
  int Splat(int row_values);

  int Repeat(int row_values);
  int Position(const Access& access);
  int Map(Elementwise op, absl::Span<const int> operands, DType result_type);
  // Not to bool, which is a comparison.
  int Cast(int value, DType dtype);
  int Convert(int value, DType dtype);
  // The value as an array, if it is a splat.
  int Expanded(int value);
  // A register with the value, which this stage computes and whose place is still open.
  int Movable(int value);

  // Makes a register outlive its tile: it holds `rows` rows of a span, or a whole narrow tile.
  int Spread(int value, int64_t rows);

  // Like Load and Store, but all of a block's tiles are copied at once, by the row stage given.
  int LoadPanel(const Access& access, DType dtype, Stage& before);
  void StorePanel(int value, const Access& access, DType dtype, Stage& after);

  struct Index {
    int value = kNone;
    int64_t stride = 0;
    bool is_by_row = false;
  };
  int Load(const Access& access, DType dtype, Index index);
  int LoadRuns(const Access& access, DType dtype, const Access& indices, int64_t index_stride);
  void Store(int value, const Access& access, DType dtype);
  void Scatter(Combiner combiner, int value, const Access& access, Index index);
  // `kind` is kCombine or kFold.
  void Reduce(Operation::Kind kind, Combiner combiner, int value, int into);
  int FoldRows(Combiner combiner, int value);

 private:
  DType TypeOf(int value) const { return program_.registers[value].dtype; }
  int NewSplat(DType dtype);
  int AddView(const Access& access, DType dtype, bool keeps_rows_apart = false);
  int AddPanelViews(const Access& access, DType dtype);
  void AddIndex(Operation& operation, const Access& access, DType dtype, Index index);
  bool IsMovable(int value) const;

  const Kernel& kernel_;
  TileProgram& program_;
  Stage& stage_;
  int64_t capacity_;
  Range axes_;
};

}  // namespace gradwire::cpu
