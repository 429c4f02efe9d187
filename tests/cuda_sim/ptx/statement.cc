#include "tests/cuda_sim/ptx/statement.h"

#include <algorithm>
#include <cfenv>

#include "absl/strings/str_split.h"

namespace gradwire::cuda_sim {
namespace {

void RunRounded(Warp& warp, const Instruction& instruction) {
  std::fesetround(instruction.rounding_mode);
  instruction.rounded(warp, instruction);
  std::fesetround(FE_TONEAREST);
}

}  // namespace

Statement::Statement(absl::string_view mnemonic, std::vector<Operand> operands,
                     KernelBuilder& builder)
    : mnemonic_(mnemonic),
      modifiers_(absl::StrSplit(mnemonic, '.')),
      operands_(std::move(operands)),
      builder_(builder),
      first_position_(builder.next_position()) {
  opcode_ = modifiers_.front();
  modifiers_.erase(modifiers_.begin());
}

bool Statement::Take(absl::string_view modifier) { return std::erase(modifiers_, modifier) > 0; }

absl::string_view Statement::TakeAny(std::initializer_list<absl::string_view> choices) {
  for (const absl::string_view choice : choices) {
    if (Take(choice)) return choice;
  }
  return "";
}

Type Statement::TakeType() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const std::optional<Type> type = TypeNamed(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  Refuse();
}

const Operand& Statement::operand(size_t index) const {
  if (index >= operands_.size()) Refuse();
  return operands_[index];
}

Value Statement::value(size_t index) const {
  const Operand& single = operand(index);
  if (single.values.size() != 1) Refuse();
  Value result = single.values[0];
  if (!result.place) result.bits += single.offset_bytes;
  return result;
}

std::vector<Value> Statement::SourceValues() const {
  std::vector<Value> sources;
  for (size_t index = 1; index < operands_.size(); ++index) sources.push_back(value(index));
  return sources;
}

Register Statement::Place(const Value& value, bool is_wide) {
  if (!value.place) return builder_.ConstantRegister(value.bits, is_wide);
  if (value.place->is_wide != is_wide) Refuse();
  return *value.place;
}

void Statement::EmitLanewise(Handler run, const Value& destination,
                             const std::vector<Value>& sources,
                             std::initializer_list<bool> is_wide) {
  if (!destination.place || sources.size() + 1 != is_wide.size()) Refuse();
  Instruction instruction{.run = run};
  for (size_t index = 0; const bool wide : is_wide) {
    instruction.operands[index] = Place(index == 0 ? destination : sources[index - 1], wide);
    ++index;
  }
  builder_.Emit(instruction);
}

void Statement::RoundLast(absl::string_view rounding) {
  int mode = FE_TONEAREST;
  if (rounding == "rz") mode = FE_TOWARDZERO;
  if (rounding == "rm") mode = FE_DOWNWARD;
  if (rounding == "rp") mode = FE_UPWARD;
  if (mode == FE_TONEAREST) return;
  if (builder_.next_position() == first_position_) Refuse();
  Instruction& last = builder_.at(builder_.next_position() - 1);
  last.rounded = std::exchange(last.run, RunRounded);
  last.rounding_mode = mode;
}

void Statement::Finish() const {
  if (!modifiers_.empty() || builder_.next_position() == first_position_) Refuse();
}

void Statement::Refuse() const { RefusePtx("unknown instruction '", mnemonic_, "'"); }

}  // namespace gradwire::cuda_sim
