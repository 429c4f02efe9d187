// NAME_fuzzer MUTATIONS FOLDER...: stands in for libFuzzer in an ordinary build. It runs each file
// of the folders, and then so many seeded mutations of them.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "tests/fuzz/mutator.h"

extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
[[gnu::weak]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                             unsigned seed);
}

namespace {

std::minstd_rand chance(1);

uint8_t* BytesOf(std::string& text) { return reinterpret_cast<uint8_t*>(text.data()); }

std::string Mutated(std::string input) {
  const size_t size = input.size();
  input.resize(2 * size + 64);
  input.resize(LLVMFuzzerCustomMutator != nullptr
                   ? LLVMFuzzerCustomMutator(BytesOf(input), size, input.size(), chance())
                   : LLVMFuzzerMutate(BytesOf(input), size, input.size()));
  return input;
}

}  // namespace

// Replaces a few bytes with others: random ones, or some from elsewhere in the input.
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size) {
  std::string bytes(data, data + size);
  const std::string piece = chance() % 2 == 0 ? bytes.substr(chance() % (size + 1), chance() % 8)
                                              : std::string(1, static_cast<char>(chance()));
  const size_t place = chance() % (size + 1);
  bytes.replace(place, chance() % 2 == 0 ? piece.size() : chance() % 4, piece);
  return gradwire::fuzz::Replace(bytes, data, size, max_size);
}

int main(int argc, char** argv) {
  std::vector<std::string> inputs;
  for (int i = 2; i < argc; ++i) {
    for (const auto& file : std::filesystem::directory_iterator(argv[i])) {
      std::ostringstream bytes;
      bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
      inputs.push_back(bytes.str());
    }
  }
  if (inputs.empty()) return 2;
  std::sort(inputs.begin(), inputs.end());
  const size_t originals = inputs.size();
  for (int i = std::stoi(argv[1]); i > 0; --i)
    inputs.push_back(Mutated(inputs[chance() % originals]));
  for (std::string& input : inputs) LLVMFuzzerTestOneInput(BytesOf(input), input.size());
  std::cout << "ran " << inputs.size() << " inputs\n";
}
