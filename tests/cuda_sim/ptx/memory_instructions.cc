#include <algorithm>
#include <cstdint>
#include <cstring>

#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

template <typename T>
T Peek(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

template <typename T>
void Poke(std::byte* place, T value) {
  std::memcpy(place, &value, sizeof(T));
}

// A register may be wider than the element that it loads or stores.
template <typename T, typename C>
void RunLoad(Warp& warp, const Instruction& instruction) {
  Lanes<std::byte*> places;
  warp.Resolve(instruction, instruction.vector_size * sizeof(T), places);
  for (int part = 0; part < instruction.vector_size; ++part) {
    Lanes<C> cells{};
    ForEachLane(warp.active(), [&](int lane) {
      cells[lane] = CellCast<C>(Peek<T>(places[lane] + (part * sizeof(T))));
    });
    warp.Write(instruction.operands[part + 1], cells);
  }
}

template <typename T, typename C>
void RunStore(Warp& warp, const Instruction& instruction) {
  Lanes<std::byte*> places;
  warp.Resolve(instruction, instruction.vector_size * sizeof(T), places);
  for (int part = 0; part < instruction.vector_size; ++part) {
    const Register source = instruction.operands[part + 1];
    ForEachLane(warp.active(), [&](int lane) {
      Poke(places[lane] + (part * sizeof(T)), static_cast<T>(warp.Read<C>(source, lane)));
    });
  }
}

// A kernel parameter at a fixed offset, which is the same for every lane and checked beforehand.
template <typename T>
void RunLoadParameter(Warp& warp, const Instruction& instruction) {
  for (int part = 0; part < instruction.vector_size; ++part) {
    const T value = Peek<T>(&warp.parameters()[instruction.offset_bytes + (part * sizeof(T))]);
    warp.Fill(instruction.operands[part + 1], CellCast<uint64_t>(value));
  }
}

// Operands: address, old value, and the two arguments of `Update`.
template <typename T, typename Update>
void RunAtomic(Warp& warp, const Instruction& instruction) {
  Lanes<std::byte*> places;
  warp.Resolve(instruction, sizeof(T), places);
  Lanes<Cell<T>> cells{};
  ForEachLane(warp.active(), [&](int lane) {
    const T old = Peek<T>(places[lane]);
    Poke<T>(places[lane], Update{}(old, warp.Read<T>(instruction.operands[2], lane),
                                   warp.Read<T>(instruction.operands[3], lane)));
    cells[lane] = CellCast<Cell<T>>(old);
  });
  warp.Write(instruction.operands[1], cells);
}

Space TakeSpace(Statement& s) {
  if (s.Take("global") || s.Take("const")) return Space::kGlobal;
  if (s.Take("shared")) return Space::kShared;
  if (s.Take("local")) return Space::kLocal;
  return s.Take("param") ? Space::kParameter : Space::kGeneric;
}

Instruction AccessThrough(Statement& s, const Operand& address, Access access) {
  const Value base = address.values[0];
  const Space named_space = TakeSpace(s);
  return {.operands = {s.Place(base, !base.place || base.place->is_wide)},
          .offset_bytes = address.offset_bytes,
          .space = base.space.value_or(named_space),
          .access = access};
}

// Adds the registers to load or store, and says whether they are wide.
bool AddData(Statement& s, const Operand& data, Type type, Instruction& instruction) {
  instruction.vector_size = s.Take("v4") ? 4 : 1;
  if (s.Take("v2")) instruction.vector_size = 2;
  if (std::ssize(data.values) != instruction.vector_size) s.Refuse();
  const bool is_wide = type.bits == 64 || std::ranges::any_of(data.values, [](const Value& value) {
                         return value.place && value.place->is_wide;
                       });
  for (int part = 0; part < instruction.vector_size; ++part) {
    instruction.operands[part + 1] = s.Place(data.values[part], is_wide);
  }
  return is_wide;
}

Type AsInteger(Type type) { return type.is_integer() ? type : Type{Type::kUnsigned, type.bits}; }

void DecodeLoad(Statement& s, Type type) {
  Access access = s.Take("nc") ? Access::kCachedRead : Access::kRead;
  if (s.Take("volatile")) access = Access::kVolatileRead;
  s.TakeAny({"ca", "cg", "cs", "lu", "cv"});
  Instruction instruction = AccessThrough(s, s.operand(1), access);
  const bool is_wide = AddData(s, s.operand(0), type, instruction);
  const Value address = s.value(1);
  VisitIntegerOrByte(AsInteger(type), [&]<typename T>(T) {
    instruction.run = is_wide ? RunLoad<T, uint64_t> : RunLoad<T, uint32_t>;
    if (address.space == Space::kParameter &&
        address.bits + (instruction.vector_size * sizeof(T)) <= s.builder().parameter_bytes()) {
      instruction.run = RunLoadParameter<T>;
      instruction.offset_bytes = static_cast<int64_t>(address.bits);
    }
    s.builder().Emit(instruction);
  });
}

void DecodeStore(Statement& s, Type type) {
  s.TakeAny({"volatile", "wb", "cg", "cs", "wt"});
  Instruction instruction = AccessThrough(s, s.operand(0), Access::kWrite);
  const bool is_wide = AddData(s, s.operand(1), type, instruction);
  VisitIntegerOrByte({Type::kUnsigned, type.bits}, [&]<typename T>(T) {
    instruction.run = is_wide ? RunStore<T, uint64_t> : RunStore<T, uint32_t>;
    s.builder().Emit(instruction);
  });
}

template <typename T, typename Update>
Handler Atomically(Update /*update*/) {
  return RunAtomic<T, Update>;
}

template <typename T>
Handler TakeIntegerUpdate(Statement& s) {
  if (s.Take("add")) return Atomically<T>([](T old, T a, T) { return CellCast<Cell<T>>(old) + a; });
  if (s.Take("min")) return Atomically<T>([](T old, T a, T) { return std::min(old, a); });
  if (s.Take("max")) return Atomically<T>([](T old, T a, T) { return std::max(old, a); });
  if (s.Take("and")) return Atomically<T>([](T old, T a, T) { return old & a; });
  if (s.Take("or")) return Atomically<T>([](T old, T a, T) { return old | a; });
  if (s.Take("xor")) return Atomically<T>([](T old, T a, T) { return old ^ a; });
  if (s.Take("exch")) return Atomically<T>([](T, T a, T) { return a; });
  if (s.Take("cas")) return Atomically<T>([](T old, T a, T b) { return old == a ? b : old; });
  return nullptr;
}

template <typename T>
Handler TakeFloatUpdate(Statement& s, Space space) {
  if (!s.Take("add")) return nullptr;
  if (kIsWide<T> || space == Space::kShared) {
    return Atomically<T>([](T old, T a, T) { return old + a; });
  }
  // In global memory, a GPU's float atomics flush subnormals.
  return Atomically<T>(
      [](T old, T a, T) { return FlushSubnormal(FlushSubnormal(old) + FlushSubnormal(a)); });
}

// `red` is `atom` without the first operand.
void DecodeAtomic(Statement& s, Type type) {
  const size_t address = s.opcode() == "atom" ? 1 : 0;
  const bool is_wide = type.bits == 64;
  s.Take("relaxed");
  s.TakeAny({"gpu", "sys"});
  Instruction instruction = AccessThrough(s, s.operand(address), Access::kAtomic);
  instruction.operands[1] =
      address == 1 ? s.Place(s.value(0), is_wide) : s.builder().NewRegisters(is_wide);
  instruction.operands[2] = s.Place(s.value(address + 1), is_wide);
  instruction.operands[3] = s.Place(s.value(s.operand_count() - 1), is_wide);
  VisitInteger(type, [&]<typename T>(T) { instruction.run = TakeIntegerUpdate<T>(s); });
  VisitFloat(type,
             [&]<typename T>(T) { instruction.run = TakeFloatUpdate<T>(s, instruction.space); });
  if (instruction.run != nullptr) s.builder().Emit(instruction);
}

void DecodeAddressConversion(Statement& s) {
  const uint64_t window = WindowOf(TakeSpace(s));
  s.Map(s.value(0), {s.value(1), {.bits = s.Take("to") ? -window : window}},
        [](uint64_t address, uint64_t shift) { return address + shift; });
}

}  // namespace

void DecodeMemory(Statement& statement, Type type) {
  const absl::string_view opcode = statement.opcode();
  if (opcode == "ld") DecodeLoad(statement, type);
  if (opcode == "st") DecodeStore(statement, type);
  if (opcode == "atom" || opcode == "red") DecodeAtomic(statement, type);
  if (opcode == "cvta") DecodeAddressConversion(statement);
}

}  // namespace gradwire::cuda_sim
