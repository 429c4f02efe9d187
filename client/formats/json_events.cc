#include "client/formats/json_events.h"

#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "client/formats/text.h"
#include "nlohmann/json.hpp"

namespace gradwire::client {
namespace {

struct JsonHandler {
  bool null() { return Emit({JsonEvent::kNull}); }
  bool boolean(bool value) { return Emit({.kind = JsonEvent::kBool, .integer = value}); }
  bool number_integer(int64_t value) {
    return Emit({.kind = JsonEvent::kInteger, .integer = value});
  }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? number_integer(static_cast<int64_t>(value))
                                         : number_float(static_cast<double>(value), "");
  }
  bool number_float(double value, const std::string& /*spelling*/) {
    return Emit({.kind = JsonEvent::kFloat, .number = value});
  }
  bool string(const std::string& text) { return Emit({JsonEvent::kString, text}); }
  // Only binary formats have these.
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return null(); }
  bool start_object(size_t /*size*/) { return Emit({JsonEvent::kObject}); }
  bool key(const std::string& text) { return Emit({JsonEvent::kKey, text}); }
  bool end_object() { return Emit({JsonEvent::kObjectEnd}); }
  bool start_array(size_t /*size*/) { return Emit({JsonEvent::kList}); }
  bool end_array() { return Emit({JsonEvent::kListEnd}); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) {
    constexpr size_t kMaxMessageBytes = 300;
    absl::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);  // The exception's own name.
    status = Malformed("JSON ", Printable(message.substr(0, kMaxMessageBytes)));
    return false;
  }

  bool Emit(const JsonEvent& event) {
    status = visit(event);
    return status.ok();
  }

  absl::FunctionRef<absl::Status(const JsonEvent&)> visit;
  absl::Status status;
};

}  // namespace

absl::Status VisitJson(absl::string_view text,
                       absl::FunctionRef<absl::Status(const JsonEvent&)> visit) {
  // The parser would take one for the end.
  if (absl::StrContains(text, '\0')) return Malformed("the JSON has a zero byte");
  JsonHandler handler{visit};
  nlohmann::json::sax_parse(text.begin(), text.end(), &handler,
                            nlohmann::json::input_format_t::json,
                            /*strict=*/true, /*ignore_comments=*/true);
  return handler.status;
}

}  // namespace gradwire::client
