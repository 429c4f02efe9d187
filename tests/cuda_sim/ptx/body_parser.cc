#include "tests/cuda_sim/ptx/body_parser.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

constexpr size_t kMaxScopeDepth = 64;

// Not a name that PTX allows, so it cannot clash.
constexpr absl::string_view kReturnLabel = "<return>";

std::optional<Register> FindSpecialRegister(absl::string_view name) {
  if (name == "%laneid") return SpecialRegister(Special::kLane);
  if (name.back() < 'x' || name.back() > 'z') return std::nullopt;
  const int axis = name.back() - 'x';
  name.remove_suffix(1);
  if (name == "%tid.") return SpecialRegister(Special::kThread, axis);
  if (name == "%ntid.") return SpecialRegister(Special::kBlockSize, axis);
  if (name == "%ctaid.") return SpecialRegister(Special::kBlock, axis);
  if (name == "%nctaid.") return SpecialRegister(Special::kGridSize, axis);
  return std::nullopt;
}

void Decode(Statement& statement) {
  const absl::string_view opcode = statement.opcode();
  const Type type = statement.TakeType();
  if (opcode == "mov" || opcode == "selp") {
    DecodeMove(statement, type);
  } else if (opcode == "shfl") {
    DecodeShuffle(statement);
  } else if (opcode == "setp") {
    DecodeComparison(statement, type);
  } else if (opcode == "cvt") {
    DecodeConversion(statement, type);
  } else if (opcode == "ld" || opcode == "st" || opcode == "atom" || opcode == "red" ||
             opcode == "cvta") {
    DecodeMemory(statement, type);
  } else if (type.is_integer() || type.kind == Type::kPredicate) {
    DecodeInteger(statement, type);
  } else {
    DecodeFloat(statement, type);
  }
  statement.Finish();
}

// What one pair of braces declares.
struct Scope {
  struct RegisterRange {
    Register first;
    uint32_t count;
  };

  std::optional<Value> Find(absl::string_view name) const {
    if (const auto found = values.find(name); found != values.end()) return found->second;
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto range = ranges.find(name.substr(0, digits));
    uint32_t index = 0;
    if (range == ranges.end() || !absl::SimpleAtoi(name.substr(digits), &index) ||
        index >= range->second.count) {
      return std::nullopt;
    }
    return Value{KernelBuilder::NthRegister(range->second.first, index)};
  }

  std::map<absl::string_view, Value> values;
  std::map<absl::string_view, RegisterRange> ranges;  // `%r<9>` declares %r0 to %r8.
  std::map<absl::string_view, int> labels;
  std::vector<std::pair<int, absl::string_view>> open_branches;  // By position.
};

// NOLINTBEGIN(misc-no-recursion): blocks and calls nest no deeper than kMaxScopeDepth.
class BodyParser {
 public:
  BodyParser(const ModuleSymbols& symbols, KernelBuilder& builder)
      : symbols_(symbols), builder_(builder) {}

  // `arguments` binds the function's parameters and results.
  void ParseFunction(const Function& function, Scope arguments) {
    if (!function.body) RefusePtx("function ", function.name, " has no body");
    scopes_.push_back(std::move(arguments));
    ParseBlock(*function.body);
    scopes_.back().labels[kReturnLabel] = builder_.next_position();
    CloseScope();
  }

 private:
  void ParseBlock(TokenReader tokens) {
    if (scopes_.size() >= kMaxScopeDepth) RefusePtx("recursion is not simulated");
    scopes_.emplace_back();
    while (!tokens.done()) {
      const absl::string_view word = tokens.Next();
      builder_.set_line(tokens.line());
      if (word == "{") {
        ParseBlock(tokens.Enclosed("{", "}"));
      } else if (word[0] == '.') {
        ParseDirective(word, tokens);
      } else if (tokens.Take(":")) {
        scopes_.back().labels[word] = builder_.next_position();
      } else if (word == "@") {
        ParseGuarded(tokens);
      } else if (word != ";") {
        ParseInstruction(word, tokens);
      }
    }
    CloseScope();
  }

  void CloseScope() {
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    for (const auto& [position, label] : scope.open_branches) {
      if (const auto found = scope.labels.find(label); found != scope.labels.end()) {
        builder_.at(position).target = found->second;
      } else if (scopes_.empty()) {
        RefusePtx("unknown label '", label, "'");
      } else {
        scopes_.back().open_branches.emplace_back(position, label);
      }
    }
  }

  void ParseDirective(absl::string_view directive, TokenReader& tokens) {
    if (directive == ".reg") {
      ParseRegisters(tokens);
    } else if (directive == ".shared" || directive == ".local" || directive == ".param") {
      const Variable variable = ReadVariable(tokens);
      const Space space = directive == ".shared" ? Space::kShared : Space::kLocal;
      scopes_.back().values[variable.name] = AddVariable(space, variable);
    } else if (directive == ".pragma" || directive == ".loc") {
      tokens.SkipRestOfLine();
    } else {
      RefusePtx("unknown directive '", directive, "'");
    }
  }

  Value AddVariable(Space space, const Variable& variable) {
    return {.bits = builder_.AddVariable(space, variable), .space = space};
  }

  void ParseRegisters(TokenReader& tokens) {
    const bool is_wide = ReadType(tokens).bits == 64;
    while (!tokens.Take(";")) {
      const absl::string_view name = tokens.Next();
      if (tokens.Take("<")) {
        const auto count = static_cast<uint32_t>(tokens.Number());
        scopes_.back().ranges[name] = {builder_.NewRegisters(is_wide, count), count};
        tokens.Expect(">");
      } else {
        scopes_.back().values[name] = {builder_.NewRegisters(is_wide)};
      }
      tokens.Take(",");
    }
  }

  // Only branches have conditions. Any other guarded instruction is branched around.
  void ParseGuarded(TokenReader& tokens) {
    const bool is_negated = tokens.Take("!");
    const std::optional<Register> guard = Lookup(tokens.Next()).place;
    if (!guard) RefusePtx("a guard must be a register");
    const bool is_branch = tokens.Take("bra") || tokens.Take("bra.uni");
    const Instruction branch{
        .flow = is_negated == is_branch ? Flow::kBranchUnless : Flow::kBranchIf,
        .operands = {*guard}};
    if (is_branch) {
      EmitBranch(branch, tokens.Next());
    } else {
      const int position = builder_.next_position();
      builder_.Emit(branch);
      ParseInstruction(tokens.Next(), tokens);
      builder_.at(position).target = builder_.next_position();
    }
  }

  void EmitBranch(const Instruction& branch, absl::string_view label) {
    scopes_.back().open_branches.emplace_back(builder_.next_position(), label);
    builder_.Emit(branch);
  }

  void ParseInstruction(absl::string_view mnemonic, TokenReader& tokens) {
    if (mnemonic == "bra" || mnemonic == "bra.uni") {
      EmitBranch({.flow = Flow::kJump}, tokens.Next());
    } else if (mnemonic == "ret") {
      EmitBranch({.flow = Flow::kJump}, kReturnLabel);
    } else if (mnemonic == "exit") {
      builder_.Emit({.flow = Flow::kExit});
    } else if (mnemonic == "bar.sync" || mnemonic == "barrier.sync") {
      tokens.Expect("0");
      builder_.Emit({.flow = Flow::kBarrier});
    } else if (mnemonic == "call" || mnemonic == "call.uni") {
      ParseCall(tokens);
    } else {
      std::vector<Operand> operands;
      while (tokens.Peek() != ";") {
        operands.push_back(ParseOperand(tokens));
        tokens.Take(",");
      }
      Statement statement(mnemonic, std::move(operands), builder_);
      Decode(statement);
    }
    tokens.Expect(";");
  }

  // Inlines the function, whose parameters and results are then the caller's own variables.
  void ParseCall(TokenReader& tokens) {
    const std::vector<Value> results = ParseCallList(tokens);
    tokens.Take(",");
    const absl::string_view name = tokens.Next();
    tokens.Take(",");
    const std::vector<Value> arguments = ParseCallList(tokens);

    const auto found = symbols_.functions.find(name);
    if (found == symbols_.functions.end()) RefusePtx("unknown function '", name, "'");
    Scope scope;
    const auto bind = [&](const std::vector<Variable>& variables,
                          const std::vector<Value>& values) {
      if (variables.size() != values.size()) RefusePtx("the call does not match ", name);
      for (size_t i = 0; i < values.size(); ++i) scope.values[variables[i].name] = values[i];
    };
    bind(found->second.results, results);
    bind(found->second.parameters, arguments);
    ParseFunction(found->second, std::move(scope));
  }

  std::vector<Value> ParseCallList(TokenReader& tokens) {
    return tokens.Take("(") ? ParseValuesUntil(")", tokens) : std::vector<Value>{};
  }

  std::vector<Value> ParseValuesUntil(absl::string_view close, TokenReader& tokens) {
    std::vector<Value> values;
    while (!tokens.Take(close)) {
      values.push_back(ParseValue(tokens));
      tokens.Take(",");
    }
    return values;
  }

  Operand ParseOperand(TokenReader& tokens) {
    if (tokens.Take("{")) return {ParseValuesUntil("}", tokens)};
    const bool is_address = tokens.Take("[");
    Operand operand{{ParseValue(tokens)}};
    if (tokens.Take("|")) operand.values.push_back(ParseValue(tokens));
    if (tokens.Take("+")) operand.offset_bytes = static_cast<int64_t>(tokens.Number());
    if (is_address) tokens.Expect("]");
    return operand;
  }

  Value ParseValue(TokenReader& tokens) {
    return tokens.AtNumber() ? Value{.bits = tokens.Number()} : Lookup(tokens.Next());
  }

  Value Lookup(absl::string_view name) {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      if (const std::optional<Value> value = scopes_[depth].Find(name)) return *value;
    }
    if (name == "_") return {builder_.NewRegisters(false)};
    if (const std::optional<Register> special = FindSpecialRegister(name)) return {special};
    if (const auto global = symbols_.global_addresses.find(name);
        global != symbols_.global_addresses.end()) {
      return {.bits = global->second, .space = Space::kGlobal};
    }
    const auto shared = symbols_.shared_variables.find(name);
    if (shared == symbols_.shared_variables.end()) RefusePtx("unknown name '", name, "'");
    return scopes_.front().values[name] = AddVariable(Space::kShared, shared->second);
  }

  const ModuleSymbols& symbols_;
  KernelBuilder& builder_;
  std::vector<Scope> scopes_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Kernel ParseKernel(const Function& entry, const ModuleSymbols& symbols) {
  KernelBuilder builder(entry);
  try {
    Scope arguments;
    for (const Variable& parameter : entry.parameters) {
      arguments.values[parameter.name] = {.bits = builder.AddVariable(Space::kParameter, parameter),
                                          .space = Space::kParameter};
    }
    BodyParser(symbols, builder).ParseFunction(entry, std::move(arguments));
  } catch (const Fault& fault) {
    RefusePtx("kernel ", entry.name, ", PTX line ", builder.line(), ": ", fault.what());
  }
  return std::move(builder).Finish();
}

}  // namespace gradwire::cuda_sim
