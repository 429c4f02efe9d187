#include "client/formats/npy.h"

#include <cstdint>
#include <cstring>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cpp/status.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeader {
 public:
  explicit NpyHeader(absl::string_view text) : rest_(text) {}

  absl::StatusOr<StoredTensor> Parse() {
    if (!Skip("{")) return Expected("'{'");
    std::set<absl::string_view> keys;
    while (!Skip("}")) {
      const std::optional<absl::string_view> key = String();
      if (!key || !Skip(":")) return Expected("a key");
      if (!keys.insert(*key).second) return Malformed("the header repeats ", Quoted(*key));
      RETURN_IF_ERROR(ParseField(*key));
      if (!Skip(",") && !absl::StartsWith(rest_, "}")) return Expected("',' or '}'");
    }
    if (!absl::StripAsciiWhitespace(rest_).empty()) return Expected("its end");
    if (keys.size() < 3) return Malformed("the header needs descr, fortran_order and shape");
    return stored_;
  }

 private:
  absl::Status ParseField(absl::string_view key) {
    if (key == "descr") return ParseType();
    if (key == "shape") return ParseShape();
    if (key != "fortran_order") return Malformed("the header has the unknown key ", Quoted(key));
    stored_.column_major = Skip("True");
    return stored_.column_major || Skip("False") ? absl::OkStatus() : Expected("True or False");
  }

  absl::Status ParseType() {
    if (Skip("[")) return Malformed("it is a structured array: save each field as a plain one");
    const std::optional<absl::string_view> descr = String();
    if (!descr) return Expected("a dtype");
    absl::string_view name = *descr;
    stored_.big_endian = absl::StartsWith(name, ">");
    if (name.find_first_of("<>|=") == 0) name.remove_prefix(1);
    stored_.type = FindNumpyType(name);
    if (stored_.type != nullptr) return absl::OkStatus();
    if (absl::StartsWith(name, "O")) {
      return Malformed("it holds pickled Python objects, which are never loaded: save numbers");
    }
    return Malformed("the dtype ", Quoted(*descr), " is not supported",
                     name == "V2" ? ": save bfloat16 in safetensors" : "");
  }

  absl::Status ParseShape() {
    if (!Skip("(")) return Expected("a shape");
    while (!Skip(")")) {
      const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &stored_.shape.emplace_back())) return Expected("a size");
      rest_.remove_prefix(digits.size());
      Skip("L");  // Python 2 wrote it.
      if (!Skip(",") && !absl::StartsWith(rest_, ")")) return Expected("',' or ')'");
    }
    return absl::OkStatus();
  }

  // Skips spaces even where `token` doesn't follow them.
  bool Skip(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<absl::string_view> String() {
    const char quote = Skip("'") ? '\'' : Skip("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == absl::string_view::npos) return std::nullopt;
    const absl::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  absl::Status Expected(const char* what) const {
    return Malformed("the header is damaged: expected ", what, " at ", Quoted(rest_.substr(0, 20)));
  }

  absl::string_view rest_;
  StoredTensor stored_;
};

}  // namespace

absl::StatusOr<Tensor> ReadNpy(absl::string_view bytes) {
  absl::Status cut_short = Malformed("the file is cut short within its header");
  if (!absl::ConsumePrefix(&bytes, kNpyMagic)) {
    if (absl::StartsWith(kNpyMagic, bytes)) return cut_short;
    return Malformed("this is not a .npy file: it doesn't begin as one");
  }
  if (bytes.size() < 2) return cut_short;
  const int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3) return Malformed("version ", version, " of .npy is unknown");
  bytes.remove_prefix(2);
  const size_t length_bytes = version == 1 ? 2 : 4;
  if (bytes.size() < length_bytes) return cut_short;
  uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, &bytes[0], length_bytes);
  bytes.remove_prefix(length_bytes);
  if (bytes.size() < header_bytes) return cut_short;
  ASSIGN_OR_RETURN(const StoredTensor stored, NpyHeader(bytes.substr(0, header_bytes)).Parse());
  return DecodeElements(stored, bytes.substr(header_bytes));
}

absl::Status WriteNpy(const Tensor& tensor, ByteSink write) {
  ASSIGN_OR_RETURN(
      const Tensor plain,
      Convert(tensor, tensor.dtype() == Dtype::kBFloat16 ? Dtype::kFloat32 : tensor.dtype()));
  const StoredType& type = StoredTypeOf(plain.dtype());
  std::string header =
      absl::StrCat("{'descr': '", type.size_bytes == 1 ? "|" : "<", type.numpy_name,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(plain.shape(), ", "),
                   plain.shape().size() == 1 ? "," : "", "), }");
  constexpr size_t kPrefixBytes = 10;
  constexpr size_t kAlignmentBytes = 64;
  header.append(-(kPrefixBytes + header.size() + 1) % kAlignmentBytes, ' ').push_back('\n');
  const std::string version_and_size = {1, 0, static_cast<char>(header.size()),
                                        static_cast<char>(header.size() >> 8)};
  RETURN_IF_ERROR(write(absl::StrCat(kNpyMagic, version_and_size, header)));
  return write(plain.bytes());
}

}  // namespace gradwire::client
