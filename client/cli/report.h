// What a command prints on standard output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/display.h"
#include "client/formats/json_writer.h"
#include "gradwire/handle.h"
#include "gradwire/optimizer.h"

namespace gradwire::client {

// No value means an absent gradient.
using TensorList = std::vector<std::pair<std::string, std::optional<Tensor>>>;

// Paragraphs for people, or one JSON object. A command gives both, and one is kept.
class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  void AddField(std::string key, Json value);
  void AddText(absl::string_view text);
  void AddTable(const TableRows& rows) { AddText(FormatTable(rows)); }

  // These add to both forms.
  void AddTensors(std::string key, const std::string& heading, const TensorList& tensors);
  void AddRun(const std::optional<int64_t>& seed, const Stats& stats);
  // Returns its rows of a table.
  TableRows AddContributions(const Contributions& contributions);

  std::string Finish() const;

 private:
  const bool json_;
  Json::Fields fields_;
  std::string text_;
};

}  // namespace gradwire::client
