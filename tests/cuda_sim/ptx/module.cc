#include "tests/cuda_sim/ptx/module.h"

#include <cstring>

#include "tests/cuda_sim/ptx/body_parser.h"
#include "tests/cuda_sim/ptx/tokens.h"

namespace gradwire::cuda_sim {
namespace {

class ModuleParser {
 public:
  ModuleParser(TokenReader tokens, AddressSpace& global_memory, Module& module)
      : tokens_(tokens), global_memory_(global_memory), module_(module) {}

  void Parse() {
    try {
      while (!tokens_.done()) ParseDirective(tokens_.Next());
    } catch (const Fault& fault) {
      RefusePtx("PTX line ", tokens_.line(), ": ", fault.what());
    }
    for (const Function& entry : entries_) module_.kernels.push_back(ParseKernel(entry, symbols_));
  }

 private:
  void ParseDirective(absl::string_view directive) {
    if (directive == ".entry") {
      entries_.push_back(ReadFunction(tokens_));
    } else if (directive == ".func") {
      const Function function = ReadFunction(tokens_);
      symbols_.functions[function.name] = function;
    } else if (directive == ".global" || directive == ".const") {
      ParseGlobalVariable();
    } else if (directive == ".shared") {
      const Variable variable = ReadVariable(tokens_);
      symbols_.shared_variables[variable.name] = variable;
    } else if (directive == ".target") {
      module_.target = std::string(tokens_.Next());
    } else if (directive == ".version" || directive == ".address_size" || directive == ".file") {
      tokens_.SkipRestOfLine();
    } else if (directive == ".section") {  // Debugging information.
      tokens_.Next();
      tokens_.Expect("{");
      tokens_.Enclosed("{", "}");
    } else if (directive != ".visible" && directive != ".weak" && directive != ";") {
      RefusePtx("unknown directive '", directive, "'");
    }
  }

  void ParseGlobalVariable() {
    const Variable variable = ReadVariable(tokens_);
    Region& region =
        global_memory_.Allocate(absl::StrCat("variable ", variable.name), variable.size_bytes);
    region.SetWritten(region.base(), region.size_bytes());  // With zeros.
    module_.variable_addresses.push_back(region.base());
    symbols_.global_addresses[variable.name] = region.base();
    if (!tokens_.Take("=")) return;

    tokens_.Take("{");
    for (uint64_t address = region.base(); tokens_.AtNumber(); address += variable.element_bytes) {
      if (!region.Holds(address, variable.element_bytes)) RefusePtx("too many initial values");
      const uint64_t bits = tokens_.Number();
      std::memcpy(region.At(address), &bits, variable.element_bytes);
      tokens_.Take(",");
    }
    tokens_.Take("}");
    tokens_.Expect(";");
  }

  TokenReader tokens_;
  AddressSpace& global_memory_;
  Module& module_;
  ModuleSymbols symbols_;
  std::vector<Function> entries_;
};

}  // namespace

Module ParseModule(absl::string_view ptx, AddressSpace& global_memory) {
  const std::vector<Token> tokens = Tokenize(ptx);
  Module module;
  try {
    ModuleParser(TokenReader(tokens), global_memory, module).Parse();
  } catch (const Fault&) {
    for (const uint64_t address : module.variable_addresses) global_memory.Free(address);
    throw;
  }
  return module;
}

}  // namespace gradwire::cuda_sim
