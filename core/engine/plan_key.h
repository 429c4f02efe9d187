#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <variant>

#include "absl/strings/string_view.h"
#include "core/language/program.h"
#include "core/tensor/shape.h"

namespace gradwire {

// Everything that a plan depends on, as bytes. Texts and shapes carry their lengths; a caller that
// adds a list adds its length first, so that no two descriptions give the same bytes.
class PlanKey {
 public:
  PlanKey() { bytes_.reserve(kTypicalBytes); }

  template <typename... Parts>
  void Add(const Parts&... parts) {
    (AddPart(parts), ...);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  static constexpr size_t kTypicalBytes = 512;

  template <typename Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  void AddPart(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void AddPart(absl::string_view text) {
    AddPart(text.size());
    bytes_.append(text.data(), text.size());
  }

  void AddPart(const TensorType& type) {
    Add(type.dtype, static_cast<uint8_t>(type.shape.size()));
    for (const int64_t size : type.shape) AddPart(size);
  }

  void AddPart(const std::map<std::string, Constant>& constants) {
    AddPart(constants.size());
    for (const auto& [name, constant] : constants) {
      Add(name, constant.index());
      std::visit([&](auto value) { AddPart(value); }, constant);
    }
  }

  std::string bytes_;
};

}  // namespace gradwire
