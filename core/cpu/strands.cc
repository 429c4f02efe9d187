#include "core/cpu/strands.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/cpu/merged_operations.h"

namespace gradwire::cpu {
namespace {

using Kind = Operation::Kind;

// Below this, every link would be dispatched for a single vector.
constexpr int64_t kMinStrandElements = 128;

class StrandFormer {
 public:
  StrandFormer(std::vector<Register>& registers, bool streams)
      : registers_(registers), streams_(streams), states_(registers.size()) {}

  // Takes turns: all the other operations that are ready, then a strand of all that it can hold.
  void Rewrite(Stage& stage) {
    Stage pending = std::exchange(stage, {});
    for (const Operation& operation : pending) {
      for (const int operand : operation.operands) ++states_[operand].uses_left;
      if (operation.result != kNone) states_[operation.result] = {.is_pending = true};
    }
    while (!pending.empty()) {
      for (Operation& operation : TakeReady(pending, false)) Keep(std::move(operation), stage);
      Stage members = TakeReady(pending, true);
      // A reduction on its own is quicker over a whole tile than a few vectors at a time.
      if (members.size() == 1 &&
          (members.front().kind == Kind::kCombine || members.front().kind == Kind::kFold)) {
        Keep(std::move(members.front()), stage);
      } else if (!members.empty()) {
        stage.push_back(Join(std::move(members)));
      }
    }
  }

 private:
  struct State {
    int uses_left = 0;
    bool is_pending = false;   // Its operation has no place in the new order yet.
    bool is_unlinked = false;  // Its operation is in the current strand, but has no link yet.
    bool is_aimed = false;
  };

  void Keep(Operation operation, Stage& stage) {
    if (operation.kind == Kind::kAim) states_[operation.result].is_aimed = true;
    for (const int operand : operation.operands) --states_[operand].uses_left;
    stage.push_back(std::move(operation));
  }

  bool IsFloat32(int id) const { return registers_[id].dtype == DType::kFloat32; }

  bool Fits(const Operation& operation) const {
    switch (operation.kind) {
      case Kind::kMap:
        if (operation.elementwise == Elementwise::kAnd || operation.elementwise == Elementwise::kOr)
          return registers_[operation.result].dtype == DType::kInt32;
        return IsFloat32(operation.operands.back()) &&
               (operation.elementwise == Elementwise::kCopy ||
                StrandCanApply(operation.elementwise));
      case Kind::kCombine:
        return IsFloat32(operation.operands[0]) && operation.combiner == Combiner::kSum;
      case Kind::kFold:
        return IsFloat32(operation.operands[0]) &&
               (operation.combiner == Combiner::kSum || operation.combiner == Combiner::kMax);
      default: return operation.kind == Kind::kFoldSquares || operation.kind == Kind::kKeepIf;
    }
  }

  Stage TakeReady(Stage& pending, bool for_strand) {
    Stage taken;
    Stage left;
    for (Operation& operation : pending) {
      const bool is_taken =
          Fits(operation) == for_strand &&
          absl::c_none_of(operation.operands, [&](int id) { return states_[id].is_pending; });
      if (is_taken && operation.result != kNone && operation.kind != Kind::kAim) {
        states_[operation.result].is_pending = false;
        states_[operation.result].is_unlinked = for_strand;
      }
      (is_taken ? taken : left).push_back(std::move(operation));
    }
    pending = std::move(left);
    return taken;
  }

  // Whether the operation can go on from the held value.
  bool Continues(const Operation& operation) const {
    if (operation.operands[0] == held_) return true;
    const bool is_binary = operation.kind == Kind::kKeepIf ||
                           (operation.kind == Kind::kMap && operation.operands.size() == 2);
    return is_binary && operation.operands[1] == held_;
  }

  // Best is what only reads the held value, then what changes it, then the first in order.
  Stage::iterator ChooseNext(Stage& members) const {
    auto best = members.begin();
    bool best_continues = false;
    for (auto it = members.begin(); it != members.end(); ++it) {
      if (!Continues(*it) ||
          absl::c_any_of(it->operands, [&](int id) { return states_[id].is_unlinked; })) {
        continue;
      }
      if (it->result == kNone) return it;
      if (!std::exchange(best_continues, true)) best = it;
    }
    return best;
  }

  Operation Join(Stage members) {
    strand_ = {.kind = Kind::kStrand};
    held_ = kNone;
    is_held_stored_ = true;
    spills_.clear();
    while (!members.empty()) {
      const auto next = ChooseNext(members);
      Append(*next);
      members.erase(next);
    }
    StoreIfNeeded();
    AddLink(FindLink(Link::Kind::kEnd));

    // What only this strand reads needs room for a few vectors, not for a tile.
    for (const int id : spills_) {
      if (states_[id].uses_left > 0 || IsSeenOutside(id)) continue;
      registers_[id].is_splat = true;
      registers_[id].size_bytes = kSplatBytes;
    }
    return std::move(strand_);
  }

  void Append(const Operation& operation) {
    const auto& operands = operation.operands;
    if (!Continues(operation)) {
      StoreIfNeeded();
      AddLink(FindLink(Link::Kind::kLoad), operands[0]);
      held_ = operands[0];
      is_held_stored_ = true;
    }
    if (operation.result != kNone) {
      AppendMap(operation);
      return;
    }
    if (operation.kind == Kind::kCombine) {
      AddLink(FindLink(Link::Kind::kAddInto), operands[1]);
    } else {
      const Link::Kind plain =
          operation.combiner == Combiner::kSum ? Link::Kind::kSumInto : Link::Kind::kMaxInto;
      AddLink(FindLink(operation.kind == Kind::kFold ? plain : Link::Kind::kSumSquaresInto),
              operands[1], Count(registers_));
      registers_.push_back({.size_bytes = kGranule * sizeof(float)});
    }
    for (const int operand : operands) --states_[operand].uses_left;
  }

  void AppendMap(const Operation& operation) {
    const Elementwise op = operation.elementwise;
    strand_.immediate += InfoOf(op).cost;
    absl::InlinedVector<int, 3> others = operation.operands;
    const bool is_reversed = others[0] != held_;
    const bool is_square = op == Elementwise::kMultiply && others[0] == others[1];
    others.erase(others.begin() + (is_reversed ? 1 : 0),
                 others.begin() + (is_reversed || is_square ? 2 : 1));

    states_[held_].uses_left -= Count(operation.operands) - Count(others);
    StoreIfNeeded();
    for (const int operand : others) --states_[operand].uses_left;
    if (is_square) {
      AddLink(FindLink(Link::Kind::kSquare));
    } else if (operation.kind == Kind::kKeepIf) {
      AddLink(FindLink(is_reversed ? Link::Kind::kKeepIfReversed : Link::Kind::kKeepIf, op),
              others[0], others[1]);
    } else if (op != Elementwise::kCopy) {
      others.resize(2, kNone);
      AddLink(FindLink(is_reversed ? Link::Kind::kApplyReversed : Link::Kind::kApply, op),
              others[0], others[1]);
    }
    held_ = operation.result;
    is_held_stored_ = false;
    states_[held_].is_unlinked = false;
  }

  bool IsSeenOutside(int id) const { return registers_[id].is_pinned || states_[id].is_aimed; }

  void StoreIfNeeded() {
    if (is_held_stored_ || (states_[held_].uses_left == 0 && !IsSeenOutside(held_))) return;
    // Its one use is then the kStore, which finds nothing left to do.
    const bool is_final =
        states_[held_].is_aimed && states_[held_].uses_left == 1 && !registers_[held_].is_pinned;
    AddLink(FindLink(streams_ && is_final ? Link::Kind::kStream : Link::Kind::kStore), held_);
    spills_.push_back(held_);
    is_held_stored_ = true;
  }

  void AddLink(Link::Routines routines, int operand = kNone, int second = kNone) {
    strand_.links.push_back({routines, std::max(operand, 0), std::max(second, 0)});
    if (operand != kNone) strand_.operands.push_back(operand);
    if (second != kNone) strand_.operands.push_back(second);
  }

  std::vector<Register>& registers_;
  const bool streams_;
  std::vector<State> states_;  // Of each register.

  Operation strand_;
  int held_ = kNone;
  bool is_held_stored_ = true;
  std::vector<int> spills_;
};

}  // namespace

void FormStrands(TileProgram& program) {
  if (program.tiling.tile_elements < kMinStrandElements) return;
  StrandFormer former(program.registers, program.streams);
  const auto rewrite = [&](Stage& stage) {
    MergeOperations(program, stage);
    former.Rewrite(stage);
  };
  absl::c_for_each(program.per_tile, rewrite);
  if (program.tiling.block_rows >= kMinStrandElements) absl::c_for_each(program.per_row, rewrite);
}

}  // namespace gradwire::cpu
