#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "tests/cuda_sim/fault.h"

namespace gradwire::cuda_sim {

// Refuses PTX that is malformed, or that the simulator does not know.
template <typename... Pieces>
[[noreturn]] void RefusePtx(const Pieces&... message) {
  throw Fault(CUDA_ERROR_INVALID_PTX, message...);
}

// A word with its dots (`ld.global.f32`, `%tid.x`), a string or one punctuation mark.
struct Token {
  absl::string_view text;
  int line;
};

// The tokens point into `ptx`.
std::vector<Token> Tokenize(absl::string_view ptx);

class TokenReader {
 public:
  explicit TokenReader(std::span<const Token> tokens) : tokens_(tokens) {}

  bool done() const { return position_ == tokens_.size(); }
  absl::string_view Peek() const { return done() ? "" : tokens_[position_].text; }
  // Of the token last read.
  int line() const { return position_ == 0 ? 0 : tokens_[position_ - 1].line; }

  absl::string_view Next();
  bool Take(absl::string_view text);
  void Expect(absl::string_view text);
  void SkipRestOfLine();

  bool AtNumber() const;
  // An integer, or the bits of a float written as 0f... or 0d...
  uint64_t Number();

  // Having read an opening bracket, reads up to its partner and returns what lies between.
  TokenReader Enclosed(absl::string_view open, absl::string_view close);

 private:
  std::span<const Token> tokens_;
  size_t position_ = 0;
};

}  // namespace gradwire::cuda_sim
