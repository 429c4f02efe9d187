// The commands that look at the server: status, list and describe.
#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/invocation.h"
#include "client/cli/objects.h"
#include "client/formats/elements.h"

namespace gradwire::client {
namespace {

// Each DescribeInfo goes on with `facts`, which has the name, the kind and the handle.

void DescribeInfo(const ParametersInfo& info, TableRows facts, Report& report) {
  TableRows rows = {{"TENSOR", "TYPE", "TRAINABLE"}};
  std::vector<Json> tensors;
  int64_t size_bytes = 0;
  for (const auto& [name, dtype, shape, trainable] : info.tensors) {
    rows.push_back({name, TypeName(dtype, shape), trainable ? "yes" : "no"});
    tensors.push_back(Json::Object(
        {{"name", name}, {"dtype", DtypeName(dtype)}, {"shape", shape}, {"trainable", trainable}}));
    uint64_t tensor_bytes = ElementBytes(dtype);
    for (const int64_t extent : shape) tensor_bytes *= extent;
    size_bytes += static_cast<int64_t>(tensor_bytes);
  }
  facts.push_back({"version", absl::StrCat(info.version)});
  facts.push_back({"size", FormatBytes(size_bytes)});
  report.AddTable(facts);
  report.AddTable(rows);
  report.AddField("version", info.version);
  report.AddField("tensors", tensors);
}

void DescribeInfo(const GraphInfo& info, TableRows facts, Report& report) {
  if (!info.inputs.empty()) facts.push_back({"inputs", absl::StrJoin(info.inputs, ", ")});
  facts.push_back({"variables", absl::StrJoin(info.variables, ", ")});
  facts.push_back({"default output", info.default_output});
  report.AddTable(facts);
  report.AddField("inputs", info.inputs);
  report.AddField("variables", info.variables);
  report.AddField("default_output", info.default_output);
}

void DescribeInfo(const GradientsInfo& info, TableRows facts, Report& report) {
  for (auto& row : report.AddContributions(info.contributions)) facts.push_back(std::move(row));
  if (info.max_staleness) facts.push_back({"max staleness", absl::StrCat(*info.max_staleness)});
  TableRows rows = {{"PARAMETER", "GRADIENT"}};
  std::vector<Json> entries;
  for (const auto& [name, present, row_count] : info.entries) {
    rows.push_back({name, row_count ? FormatCount(*row_count, "row")
                          : present ? "dense"
                                    : "absent"});
    entries.push_back(
        Json::Object({{"name", name}, {"present", present}, {"row_count", row_count}}));
  }
  report.AddTable(facts);
  report.AddTable(rows);
  report.AddField("max_staleness", info.max_staleness);
  report.AddField("entries", entries);
}

std::string FormatSettings(const Settings& settings) {
  return absl::StrJoin(settings, " ", absl::PairFormatter("="));
}

void DescribeInfo(const OptimizerInfo& info, TableRows facts, Report& report) {
  const auto* custom = std::get_if<CustomRule>(&info.rule);
  const std::string& rule = custom != nullptr ? custom->text : std::get<std::string>(info.rule);
  facts.push_back({"rule", rule});
  facts.push_back({"settings", FormatSettings(info.settings)});
  std::vector<Json> groups;
  for (const auto& [names, settings] : info.groups) {
    facts.push_back({"group", absl::StrJoin(names, ", ") + ": " + FormatSettings(settings)});
    groups.push_back(Json::Object({{"names", names}, {"settings", Json::ObjectOf(settings)}}));
  }
  const auto most = std::max_element(info.step_counts.begin(), info.step_counts.end());
  facts.push_back({"steps", absl::StrCat(info.step_counts.empty() ? 0 : *most)});
  report.AddTable(facts);
  report.AddField("rule", rule);
  report.AddField("settings", Json::ObjectOf(info.settings));
  report.AddField("groups", groups);
  report.AddField("step_counts", info.step_counts);
}

void DescribeInfo(const TapeInfo& info, TableRows facts, Report& report) {
  facts.push_back({"variables", absl::StrJoin(info.variables, ", ")});
  facts.push_back({"size", FormatBytes(info.size_bytes)});
  report.AddTable(facts);
  report.AddField("variables", info.variables);
  report.AddField("size_bytes", info.size_bytes);
}

}  // namespace

absl::Status StatusCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  const absl::Duration timeout = options.timeout_seconds ? absl::Seconds(*options.timeout_seconds)
                                                         : ConnectOptions().connect_timeout;
  ASSIGN_OR_RETURN(const Credentials credentials, invocation.ReadCredentials());
  ASSIGN_OR_RETURN(const ServerStatus status,
                   GetServerStatus(options.server, timeout, credentials));
  const ServerInfo& info = status.info;
  Report& report = invocation.report();
  report.AddTable(
      {{"server", options.server},
       {"health", status.serving ? "serving" : "not serving"},
       {"version", info.version},
       {"device", info.device + ": " + info.device_description},
       {"chosen", info.device_reason},
       {"memory", absl::StrCat(FormatBytes(info.memory_used_bytes), " used, ",
                               FormatBytes(info.memory_reserved_bytes), " reserved, limit ",
                               FormatBytes(info.memory_limit_bytes))},
       {"handles", absl::StrCat(info.handle_count)},
       {"leases", absl::StrCat(info.lease_count)}});
  report.AddField("server", options.server);
  report.AddField("serving", status.serving);
  report.AddField("version", info.version);
  report.AddField("device", Json::Object({{"name", info.device},
                                          {"description", info.device_description},
                                          {"reason", info.device_reason},
                                          {"memory_used_bytes", info.memory_used_bytes},
                                          {"memory_reserved_bytes", info.memory_reserved_bytes},
                                          {"memory_limit_bytes", info.memory_limit_bytes}}));
  report.AddField("handle_count", info.handle_count);
  report.AddField("lease_count", info.lease_count);
  if (!status.serving) invocation.set_exit_code(ExitCode::kRefused);
  return absl::OkStatus();
}

absl::Status ListCommand(Invocation& invocation) {
  ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  ASSIGN_OR_RETURN(const std::vector<NamedObject> named, client.ListObjects());
  TableRows rows = {{"NAME", "KIND", "HANDLE"}};
  std::vector<Json> objects;
  for (const auto& [name, id, kind] : named) {
    rows.push_back({name, kind, id});
    objects.push_back(Json::Object({{"name", name}, {"kind", kind}, {"handle", id}}));
  }
  invocation.report().AddTable(rows);
  invocation.report().AddField("objects", objects);
  return absl::OkStatus();
}

absl::Status DescribeCommand(Invocation& invocation) {
  ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(invocation.options().subject));
  Report& report = invocation.report();
  for (auto& [key, value] : IdentifyObject(found)) report.AddField(key, std::move(value));
  TableRows facts = {{"kind", KindOf(found)}, {"handle", found.handle.id()}};
  if (!found.name.empty()) facts.insert(facts.begin(), {"name", found.name});
  std::visit([&](const auto& info) { DescribeInfo(info, facts, report); }, found.info);
  return absl::OkStatus();
}

}  // namespace gradwire::client
