#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace gradwire::language {

struct Character {
  static constexpr int32_t kInvalid = -1;

  int32_t code = kInvalid;
  int size_bytes = 1;

  // Whether a message can show it as it is: no control, line separator or change of direction.
  bool IsPrintable() const {
    return code >= 0x20 && (code < 0x7F || code >= 0xA0) && (code < 0x2028 || code > 0x202E) &&
           (code < 0x2066 || code > 0x2069);
  }
};

// The first character of `text`, which is not empty. A malformed byte is one invalid character.
inline Character DecodeUtf8(absl::string_view text) {
  const int lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const int size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < static_cast<size_t>(size)) return {};
  int32_t code = lead & (0x7F >> size);
  for (int i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return {};
    code = (code << 6) | (text[i] & 0x3F);
  }
  const bool overlong = (size == 3 && code < 0x800) || (size == 4 && code < 0x10000);
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (overlong || surrogate || code > 0x10FFFF) return {};
  return {code, size};
}

inline bool IsUtf8(absl::string_view text) {
  while (!text.empty()) {
    const Character character = DecodeUtf8(text);
    if (character.code == Character::kInvalid) return false;
    text.remove_prefix(character.size_bytes);
  }
  return true;
}

}  // namespace gradwire::language
