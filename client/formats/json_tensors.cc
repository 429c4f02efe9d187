#include "client/formats/json_tensors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cpp/status.h"
#include "client/formats/elements.h"
#include "client/formats/json_events.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

std::optional<double> ParseNonFinite(absl::string_view word) {
  const double sign = absl::ConsumePrefix(&word, "-") ? -1 : 1;
  if (word == "NaN" || word == "nan") return NAN;
  if (word == "Infinity" || word == "inf") return sign * INFINITY;
  return std::nullopt;
}

size_t JsonTokenSize(absl::string_view text) {
  size_t end = 1;
  if (text.front() == '"') {
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  if (text.front() == '-' || absl::ascii_isalpha(text.front())) {
    while (end < text.size() && absl::ascii_isalpha(text[end])) ++end;
  }
  return end;
}

// Python writes NaN, Infinity, True and False, which JSON lacks.
std::string RespellPythonWords(absl::string_view text) {
  std::string json;
  json.reserve(text.size());
  while (!text.empty()) {
    const absl::string_view token = text.substr(0, JsonTokenSize(text));
    text.remove_prefix(token.size());
    if (token.size() == 1) {
      json.push_back(token.front());
    } else if (ParseNonFinite(token)) {
      absl::StrAppend(&json, "\"", token, "\"");
    } else {
      absl::StrAppend(&json, token == "True" ? "true" : token == "False" ? "false" : token);
    }
  }
  return json;
}

// Makes one tensor of the events of one value.
class NestedLists {
 public:
  absl::Status Take(const JsonEvent& event) {
    if (event.kind == JsonEvent::kListEnd) return Close();
    RETURN_IF_ERROR(event.kind == JsonEvent::kList ? Open() : AddElement(event));
    if (event.kind != JsonEvent::kList && !index_.empty()) ++index_.back();
    return absl::OkStatus();
  }

  bool is_whole() const { return index_.empty(); }

  absl::StatusOr<Tensor> Finish() const {
    const auto* first = reinterpret_cast<const char*>(elements_.data());
    const Tensor wide(has_floats_ || elements_.empty() ? Dtype::kFloat64 : Dtype::kInt64, shape_,
                      std::string(first, first + elements_.size() * sizeof(int64_t)));
    return has_bools_ ? Convert(wide, Dtype::kBool) : wide;
  }

 private:
  static constexpr int64_t kUnknownExtent = -1;

  template <typename... Parts>
  absl::Status Mistake(const Parts&... parts) const {
    if (index_.empty()) return Malformed("the value ", parts...);
    return Malformed("the item [", absl::StrJoin(index_, "]["), "] ", parts...);
  }

  absl::Status Open() {
    if (index_.size() == shape_.size()) {
      if (!elements_.empty()) return Mistake("is a list, where earlier ones are numbers");
      if (shape_.size() == kMaxFileRank) return Malformed("the lists are nested too deeply");
      shape_.push_back(kUnknownExtent);
    }
    index_.push_back(0);
    return absl::OkStatus();
  }

  absl::Status Close() {
    const int64_t length = index_.back();
    index_.pop_back();
    int64_t& extent = shape_[index_.size()];
    if (extent != kUnknownExtent && extent != length) {
      return Mistake("has length ", length, ", where earlier ones have ", extent);
    }
    extent = length;
    if (!index_.empty()) ++index_.back();
    return absl::OkStatus();
  }

  absl::Status AddElement(const JsonEvent& event) {
    if (event.kind == JsonEvent::kObject) return Mistake("is an object, not a number or a list");
    if (event.kind == JsonEvent::kNull) return Mistake("is null, not a number or a list");
    if (index_.size() < shape_.size()) return Mistake("is not a list, where earlier ones are");
    const bool is_bool = event.kind == JsonEvent::kBool;
    if (!elements_.empty() && is_bool != has_bools_) return Mistake("mixes bools with numbers");
    has_bools_ = is_bool;
    if (event.kind == JsonEvent::kString) {
      const std::optional<double> number = ParseNonFinite(event.text);
      if (!number) return Mistake("is the string ", Quoted(event.text), ", not a number");
      AddFloat(*number);
    } else if (event.kind == JsonEvent::kFloat) {
      AddFloat(event.number);
    } else if (has_floats_) {
      AddFloat(static_cast<double>(event.integer));
    } else {
      elements_.push_back(event.integer);
    }
    return absl::OkStatus();
  }

  void AddFloat(double number) {
    if (!std::exchange(has_floats_, true)) {
      for (int64_t& bits : elements_) bits = std::bit_cast<int64_t>(static_cast<double>(bits));
    }
    elements_.push_back(std::bit_cast<int64_t>(number));
  }

  Shape shape_;
  // Of the next item, in each open list.
  Shape index_;
  // Integers, until a float turns them all into the bits of doubles.
  std::vector<int64_t> elements_;
  bool has_floats_ = false;
  bool has_bools_ = false;
};

// Follows the keys that lead to each tensor.
class JsonTensors {
 public:
  absl::Status Take(const JsonEvent& event) {
    if (!lists_) {
      switch (event.kind) {
        case JsonEvent::kObject:
          if (keys_.size() == kMaxFileRank) return Malformed("the objects are nested too deeply");
          keys_.emplace_back();
          return absl::OkStatus();
        case JsonEvent::kKey:
          keys_.back() = std::string(event.text);
          return event.text.empty() ? Malformed("a key is empty") : absl::OkStatus();
        case JsonEvent::kObjectEnd: keys_.pop_back(); return absl::OkStatus();
        default: lists_.emplace();
      }
    }
    if (const absl::Status status = lists_->Take(event); !status.ok()) {
      return keys_.empty() ? status : At(Quoted(Name()), status);
    }
    if (!lists_->is_whole()) return absl::OkStatus();
    if (!names_.insert(Name()).second)
      return Malformed("the name ", Quoted(Name()), " comes twice");
    ASSIGN_OR_RETURN(Tensor tensor, lists_->Finish());
    tensors_.emplace_back(Name(), std::move(tensor));
    lists_.reset();
    return absl::OkStatus();
  }

  NamedTensors Finish() && { return std::move(tensors_); }

 private:
  std::string Name() const { return absl::StrJoin(keys_, "."); }

  Names keys_;
  std::optional<NestedLists> lists_;
  std::set<std::string> names_;
  NamedTensors tensors_;
};

}  // namespace

absl::StatusOr<NamedTensors> ReadJsonTensors(absl::string_view text) {
  JsonTensors tensors;
  RETURN_IF_ERROR(VisitJson(RespellPythonWords(text),
                            [&](const JsonEvent& event) { return tensors.Take(event); }));
  return std::move(tensors).Finish();
}

}  // namespace gradwire::client
