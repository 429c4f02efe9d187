// One PTX instruction on its way from text to code, and the means to say what it does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "tests/cuda_sim/ptx/declaration.h"
#include "tests/cuda_sim/ptx/kernel_builder.h"
#include "tests/cuda_sim/ptx/warp.h"

namespace gradwire::cuda_sim {

// A register, or else a number or a variable's address.
struct Value {
  std::optional<Register> place;
  uint64_t bits = 0;
  std::optional<Space> space;  // Of a variable.
};

// `%r1`, `{%r1, %r2}`, `%r1|%p1` or `[%rd1+8]`.
struct Operand {
  std::vector<Value> values;
  int64_t offset_bytes = 0;
};

// Applies a function without state to every lane: operand 0 takes the result of the others. The
// function also sees inactive lanes, which hold anything, so it must be defined for all inputs.
template <typename Function, typename Result, typename... Arguments>
void RunLanewise(Warp& warp, const Instruction& instruction) {
  [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    Lanes<Cell<Result>> cells;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      cells[lane] = CellCast<Cell<Result>>(
          Function{}(warp.Read<Arguments>(instruction.operands[kIndices + 1], lane)...));
    }
    warp.Write(instruction.operands[0], cells);
  }(std::index_sequence_for<Arguments...>{});
}

// A decoder takes the modifiers that it understands and emits instructions. A statement with a
// modifier left over, or with nothing emitted, is refused, so nothing is ignored by accident.
class Statement {
 public:
  Statement(absl::string_view mnemonic, std::vector<Operand> operands, KernelBuilder& builder);

  absl::string_view opcode() const { return opcode_; }
  KernelBuilder& builder() { return builder_; }

  bool Take(absl::string_view modifier);
  // The first of `choices` that is present, or "".
  absl::string_view TakeAny(std::initializer_list<absl::string_view> choices);
  // The next type among the modifiers.
  Type TakeType();

  size_t operand_count() const { return operands_.size(); }
  const Operand& operand(size_t index) const;
  // The one value of an operand.
  Value value(size_t index) const;
  void set_value(size_t index, Value value) { operands_.at(index) = {{value}}; }

  // The register that holds a value, which must have the width given.
  Register Place(const Value& value, bool is_wide);

  // Emits `destination = function(sources...)`, with the types of the function's signature.
  template <typename Function>
  void Map(const Value& destination, const std::vector<Value>& sources, Function function) {
    [&]<typename Result, typename... Arguments>(Result (*)(Arguments...)) {
      EmitLanewise(RunLanewise<Function, Result, Arguments...>, destination, sources,
                   {kIsWide<Result>, kIsWide<Arguments>...});
    }(+function);
  }

  // The same, with the statement's own operands.
  template <typename Function>
  void Map(Function function) {
    Map(value(0), SourceValues(), function);
  }

  // The same, into a new register.
  template <typename Function>
  Value Compute(const std::vector<Value>& sources, Function function) {
    const bool is_wide = []<typename Result, typename... Arguments>(Result (*)(Arguments...)) {
      return kIsWide<Result>;
    }(+function);
    const Value result{builder_.NewRegisters(is_wide)};
    Map(result, sources, function);
    return result;
  }

  // Makes the instruction last emitted round as "rz", "rm" or "rp" asks. Others change nothing.
  void RoundLast(absl::string_view rounding);

  // Refuses the statement unless a decoder has understood all of it.
  void Finish() const;
  [[noreturn]] void Refuse() const;

 private:
  std::vector<Value> SourceValues() const;
  void EmitLanewise(Handler run, const Value& destination, const std::vector<Value>& sources,
                    std::initializer_list<bool> is_wide);

  absl::string_view mnemonic_;
  absl::string_view opcode_;
  std::vector<absl::string_view> modifiers_;
  std::vector<Operand> operands_;
  KernelBuilder& builder_;
  int first_position_;
};

// Each calls `visit` with a zero of the C++ type for `type`, if `type` is of its family.
template <typename Visitor>
void VisitUnsigned(Type type, Visitor visit) {
  if (type.bits == 16) visit(uint16_t{});
  if (type.bits == 32) visit(uint32_t{});
  if (type.bits == 64) visit(uint64_t{});
}

template <typename Visitor>
void VisitInteger(Type type, Visitor visit) {
  if (type.kind == Type::kUnsigned) VisitUnsigned(type, visit);
  if (type.kind == Type::kSigned) {
    VisitUnsigned(type, [&]<typename T>(T) { visit(std::make_signed_t<T>{}); });
  }
}

template <typename Visitor>
void VisitIntegerOrByte(Type type, Visitor visit) {
  if (type == Type{Type::kUnsigned, 8}) visit(uint8_t{});
  if (type == Type{Type::kSigned, 8}) visit(int8_t{});
  VisitInteger(type, visit);
}

template <typename Visitor>
void VisitFloat(Type type, Visitor visit) {
  if (type == Type{Type::kFloat, 32}) visit(float{});
  if (type == Type{Type::kFloat, 64}) visit(double{});
}

}  // namespace gradwire::cuda_sim
