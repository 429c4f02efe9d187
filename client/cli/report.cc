#include "client/cli/report.h"

#include "absl/strings/str_cat.h"
#include "client/formats/elements.h"

namespace gradwire::client {

void Report::AddField(std::string key, Json value) {
  fields_.emplace_back(std::move(key), std::move(value));
}

void Report::AddText(absl::string_view text) {
  absl::StrAppend(&text_, text_.empty() ? "" : "\n", PrintableLines(text));
  if (!text_.empty() && text_.back() != '\n') text_ += '\n';
}

void Report::AddTensors(std::string key, const std::string& heading, const TensorList& tensors) {
  if (json_) return AddField(std::move(key), Json::ObjectOf(tensors));
  TableRows rows = {{heading, "TYPE", "VALUE"}};
  bool has_summaries = false;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) {
      rows.push_back({name, "", "absent"});
      continue;
    }
    const std::vector<std::string> lines = FormatElements(*tensor);
    rows.push_back({name, TypeName(tensor->dtype(), tensor->shape()), lines.front()});
    for (size_t i = 1; i < lines.size(); ++i) rows.push_back({"", "", lines[i]});
    has_summaries |= ElementCount(*tensor) > kMaxShownElements;
  }
  AddTable(rows);
  if (has_summaries)
    AddText("Large tensors are summarized. --json or --out FILE gives all values.");
}

void Report::AddRun(const std::optional<int64_t>& seed, const Stats& stats) {
  if (seed) AddText(absl::StrCat("seed ", *seed));
  AddField("seed", seed);
  AddField("stats", Json::Object({{"device", stats.device},
                                  {"launches", stats.launches},
                                  {"transfers", stats.transfers},
                                  {"host_waits", stats.host_waits},
                                  {"moved_bytes", stats.moved_bytes},
                                  {"queue_seconds", stats.queue_seconds},
                                  {"compile_seconds", stats.compile_seconds},
                                  {"compute_seconds", stats.compute_seconds}}));
}

TableRows Report::AddContributions(const Contributions& contributions) {
  const auto& [weight, count, oldest, newest] = contributions;
  AddField("contributions", Json::Object({{"weight", weight},
                                          {"count", count},
                                          {"oldest_version", oldest},
                                          {"newest_version", newest}}));
  TableRows rows = {{"weight", weight ? FormatNumber(*weight) : "none"},
                    {"count", absl::StrCat(count)}};
  if (oldest && newest) rows.push_back({"versions", absl::StrCat(*oldest, " to ", *newest)});
  return rows;
}

std::string Report::Finish() const { return json_ ? Json::Object(fields_).text() + "\n" : text_; }

}  // namespace gradwire::client
