// PTX's types, and the declarations of variables and functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "tests/cuda_sim/ptx/kernel.h"
#include "tests/cuda_sim/ptx/tokens.h"

namespace gradwire::cuda_sim {

struct Type {
  enum Kind : uint8_t { kUnsigned, kSigned, kFloat, kBFloat, kPredicate };

  Kind kind;
  int bits;

  bool is_integer() const { return kind == kUnsigned || kind == kSigned; }
  bool operator==(const Type&) const = default;
};

// From a name such as "f32". Untyped bits are unsigned.
std::optional<Type> TypeNamed(absl::string_view name);

// Reads a type's name, dot included.
Type ReadType(TokenReader& tokens);

struct Variable {
  absl::string_view name;
  size_t alignment_bytes;
  size_t element_bytes;
  size_t size_bytes;
};

// Reads what follows a state space: `.align 4 .b8 table[16]`.
Variable ReadVariable(TokenReader& tokens);

struct Function {
  absl::string_view name;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  uint64_t max_block_threads = kMaxBlockThreads;
  std::optional<TokenReader> body;  // Absent from a forward declaration.
};

// Reads what follows `.entry` or `.func`.
Function ReadFunction(TokenReader& tokens);

}  // namespace gradwire::cuda_sim
