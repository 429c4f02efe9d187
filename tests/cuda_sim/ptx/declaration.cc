#include "tests/cuda_sim/ptx/declaration.h"

#include <array>
#include <utility>

#include "absl/strings/strip.h"

namespace gradwire::cuda_sim {
namespace {

constexpr auto kTypes = std::to_array<std::pair<absl::string_view, Type>>({
    {"f32", {Type::kFloat, 32}},
    {"f64", {Type::kFloat, 64}},
    {"f16", {Type::kFloat, 16}},
    {"b8", {Type::kUnsigned, 8}},
    {"u8", {Type::kUnsigned, 8}},
    {"s8", {Type::kSigned, 8}},
    {"b16", {Type::kUnsigned, 16}},
    {"u16", {Type::kUnsigned, 16}},
    {"s16", {Type::kSigned, 16}},
    {"b32", {Type::kUnsigned, 32}},
    {"u32", {Type::kUnsigned, 32}},
    {"s32", {Type::kSigned, 32}},
    {"b64", {Type::kUnsigned, 64}},
    {"u64", {Type::kUnsigned, 64}},
    {"s64", {Type::kSigned, 64}},
    {"bf16", {Type::kBFloat, 16}},
    {"pred", {Type::kPredicate, 1}},
});

std::vector<Variable> ReadParameters(TokenReader& tokens) {
  std::vector<Variable> parameters;
  if (!tokens.Take("(")) return parameters;
  while (!tokens.Take(")")) {
    tokens.Expect(".param");
    parameters.push_back(ReadVariable(tokens));
    tokens.Take(",");
  }
  return parameters;
}

uint64_t ReadProduct(TokenReader& tokens) {
  uint64_t product = tokens.Number();
  while (tokens.Take(",")) product *= tokens.Number();
  return product;
}

}  // namespace

std::optional<Type> TypeNamed(absl::string_view name) {
  for (const auto& [type_name, type] : kTypes) {
    if (type_name == name) return type;
  }
  return std::nullopt;
}

Type ReadType(TokenReader& tokens) {
  const absl::string_view name = tokens.Next();
  const std::optional<Type> type = TypeNamed(absl::StripPrefix(name, "."));
  if (!type) RefusePtx("unknown type '", name, "'");
  return *type;
}

Variable ReadVariable(TokenReader& tokens) {
  const size_t alignment_bytes = tokens.Take(".align") ? tokens.Number() : 0;
  const size_t element_bytes = ReadType(tokens).bits / 8;
  Variable variable{.name = tokens.Next(),
                    .alignment_bytes = alignment_bytes == 0 ? element_bytes : alignment_bytes,
                    .element_bytes = element_bytes,
                    .size_bytes = element_bytes};
  while (tokens.Take("[")) {
    variable.size_bytes *= tokens.Number();
    tokens.Expect("]");
  }
  return variable;
}

Function ReadFunction(TokenReader& tokens) {
  Function function;
  function.results = ReadParameters(tokens);
  function.name = tokens.Next();
  function.parameters = ReadParameters(tokens);
  while (!tokens.Take(";")) {
    if (tokens.Take("{")) {
      function.body = tokens.Enclosed("{", "}");
      break;
    }
    if (tokens.Take(".maxntid")) {
      function.max_block_threads = ReadProduct(tokens);
    } else if (tokens.Take(".minnctapersm") || tokens.Take(".maxnreg")) {
      tokens.Number();
    } else {
      RefusePtx("unknown directive '", tokens.Next(), "'");
    }
  }
  return function;
}

}  // namespace gradwire::cuda_sim
