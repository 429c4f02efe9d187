#include "core/cpu/merged_operations.h"

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace gradwire::cpu {
namespace {

class Merger {
 public:
  Merger(const TileProgram& program, Stage& stage) : program_(program), stage_(stage) {
    for (const Operation& operation : stage) {
      for (const int operand : operation.operands) ++uses_[operand];
      if (operation.kind == Operation::Kind::kMap) maps_[operation.result] = &operation;
    }
  }

  void Run() {
    for (Operation& operation : stage_) {
      if (operation.kind == Operation::Kind::kFold) MergeSumOfSquares(operation);
      if (operation.kind == Operation::Kind::kMap) MergeMask(operation);
    }
    std::erase_if(stage_, [&](const Operation& it) { return merged_.contains(it.result); });
  }

 private:
  DType TypeOf(int id) const { return program_.registers[id].dtype; }

  // The map that gives a register, where only one operation reads that, `use_count` times.
  const Operation* PrivateMap(int id, int use_count) {
    const bool is_one =
        maps_.contains(id) && uses_[id] == use_count && !program_.registers[id].is_pinned;
    return is_one ? maps_[id] : nullptr;
  }

  bool IsZero(int id) const {
    return absl::c_any_of(program_.once, [id](const Operation& it) {
      return it.kind == Operation::Kind::kConstant && it.result == id && it.immediate == 0;
    });
  }

  // A norm widens, squares and sums.
  void MergeSumOfSquares(Operation& fold) {
    if (fold.combiner != Combiner::kSum || TypeOf(fold.operands[0]) != DType::kFloat64) return;
    const Operation* square = PrivateMap(fold.operands[0], 1);
    if (square == nullptr || square->elementwise != Elementwise::kMultiply ||
        square->operands[0] != square->operands[1]) {
      return;
    }
    const Operation* cast = PrivateMap(square->operands[0], 2);
    if (cast == nullptr || cast->elementwise != Elementwise::kCast ||
        TypeOf(cast->operands[0]) != DType::kFloat32) {
      return;
    }
    fold.kind = Operation::Kind::kFoldSquares;
    fold.operands[0] = cast->operands[0];
    merged_.insert({square->result, cast->result});
  }

  // A ReLU's slope, dropout and a one-hot row compare, and then choose between a value and 0.
  void MergeMask(Operation& select) {
    if (select.elementwise != Elementwise::kSelect || TypeOf(select.result) != DType::kFloat32 ||
        !IsZero(select.operands[2])) {
      return;
    }
    const Operation* test = PrivateMap(select.operands[0], 1);
    if (test == nullptr || !IsComparison(test->elementwise) ||
        TypeOf(test->operands[0]) != DType::kFloat32) {
      return;
    }
    select.kind = Operation::Kind::kKeepIf;
    select.elementwise = test->elementwise;
    select.operands = {test->operands[0], test->operands[1], select.operands[1]};
    merged_.insert(test->result);
  }

  const TileProgram& program_;
  Stage& stage_;
  absl::flat_hash_map<int, int> uses_;
  absl::flat_hash_map<int, const Operation*> maps_;  // By result.
  absl::flat_hash_set<int> merged_;
};

}  // namespace

void MergeOperations(const TileProgram& program, Stage& stage) { Merger(program, stage).Run(); }

}  // namespace gradwire::cpu
