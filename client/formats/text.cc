#include "client/formats/text.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "utf8.h"

namespace gradwire::client {
namespace {

absl::StatusOr<std::string> DecodeWide(absl::string_view bytes, size_t unit_bytes,
                                       bool big_endian) {
  std::vector<uint32_t> units(bytes.size() / unit_bytes);
  for (size_t i = 0; i < units.size() * unit_bytes; ++i) {
    const size_t place = big_endian ? unit_bytes - 1 - i % unit_bytes : i % unit_bytes;
    units[i / unit_bytes] |= uint32_t{static_cast<uint8_t>(bytes[i])} << (8 * place);
  }
  absl::Status damaged = Malformed("the UTF-", 8 * unit_bytes, " text is damaged or cut short");
  if (bytes.size() % unit_bytes != 0) return damaged;
  std::string text;
  try {
    if (unit_bytes == 2) {
      utf8::utf16to8(units.begin() + 1, units.end(), std::back_inserter(text));
    } else {
      utf8::utf32to8(units.begin() + 1, units.end(), std::back_inserter(text));
    }
  } catch (const utf8::exception&) {
    return damaged;
  }
  return text;
}

bool IsUnprintable(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x061C || code == 0x200E ||
         code == 0x200F || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

absl::StatusOr<std::string> DecodeText(absl::string_view bytes) {
  if (absl::StartsWith(bytes, {"\xFF\xFE\0\0", 4})) return DecodeWide(bytes, 4, false);
  if (absl::StartsWith(bytes, {"\0\0\xFE\xFF", 4})) return DecodeWide(bytes, 4, true);
  if (absl::StartsWith(bytes, "\xFF\xFE")) return DecodeWide(bytes, 2, false);
  if (absl::StartsWith(bytes, "\xFE\xFF")) return DecodeWide(bytes, 2, true);
  absl::ConsumePrefix(&bytes, "\xEF\xBB\xBF");
  if (absl::StrContains(bytes, '\0')) {
    return Malformed("it has zero bytes, so it is not text, or is UTF-16 with no byte-order mark");
  }
  const auto invalid = utf8::find_invalid(bytes.begin(), bytes.end());
  if (invalid == bytes.end()) return std::string(bytes);
  return Malformed("line ", 1 + std::count(bytes.begin(), invalid, '\n'), " has the byte ",
                   Printable({&*invalid, 1}), ", which is not UTF-8: save the file as UTF-8");
}

bool IsUtf8(absl::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

std::string MendUtf8(absl::string_view text) {
  std::string mended;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(mended));
  return mended;
}

size_t CountCharacters(absl::string_view text) {
  return utf8::unchecked::distance(text.begin(), text.end());
}

std::string Printable(absl::string_view text) {
  std::string shown;
  for (auto next = text.begin(); next != text.end();) {
    for (const auto invalid = utf8::find_invalid(next, text.end()); next != invalid;) {
      const auto first = next;
      const uint32_t code = utf8::unchecked::next(next);
      if (!IsUnprintable(code)) {
        shown.append(first, next);
      } else if (code < 0x80) {
        absl::StrAppend(&shown, "\\x", absl::Hex(code, absl::kZeroPad2));
      } else {
        absl::StrAppend(&shown, "\\u", absl::Hex(code, absl::kZeroPad4));
      }
    }
    if (next == text.end()) break;
    absl::StrAppend(&shown, "\\x", absl::Hex(static_cast<uint8_t>(*next++), absl::kZeroPad2));
  }
  return shown;
}

std::string Quoted(absl::string_view text) {
  constexpr size_t kMaxBytes = 300;
  return absl::StrCat("'", Printable(text.substr(0, kMaxBytes)),
                      text.size() > kMaxBytes ? "...'" : "'");
}

absl::Status At(absl::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status placed(status.code(), absl::StrCat(place, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { placed.SetPayload(key, value); });
  return placed;
}

}  // namespace gradwire::client
