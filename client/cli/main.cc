// The `gradwire` command.
#include <cstdint>
#include <cstdio>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "gradwire/client.h"

namespace gradwire::client {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kUsage = 2, kUnreachable = 3 };

constexpr char kFooter[] = R"(Examples:
  gradwire status
  gradwire status --server gpu-host:50051

Exit codes:
  0  success
  1  the server refused the call, or is not serving
  2  the command line is wrong
  3  no server answered)";

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  while (amount >= 1024) {
    amount /= 1024;
    ++prefix;
  }
  return absl::StrFormat("%.1f %ciB", amount, *prefix);
}

ExitCode ReportFailure(const absl::Status& status) {
  absl::FPrintF(stderr, "gradwire: %s\n", status.message());
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ? kUnreachable : kFailure;
}

ExitCode PrintStatus(const std::string& address, absl::Duration timeout) {
  const absl::StatusOr<ServerStatus> status = GetServerStatus(address, timeout);
  if (!status.ok()) return ReportFailure(status.status());
  const ServerInfo& info = status->info;
  absl::PrintF("server   %s\n", address);
  absl::PrintF("health   %s\n", status->serving ? "serving" : "not serving");
  absl::PrintF("version  %s\n", info.version);
  absl::PrintF("device   %s: %s\n", info.device, info.device_description);
  absl::PrintF("chosen   %s\n", info.device_reason);
  absl::PrintF("memory   %s used, %s reserved, limit %s\n", FormatBytes(info.memory_used_bytes),
               FormatBytes(info.memory_reserved_bytes), FormatBytes(info.memory_limit_bytes));
  absl::PrintF("handles  %d\n", info.handle_count);
  absl::PrintF("leases   %d\n", info.lease_count);
  return status->serving ? kSuccess : kFailure;
}

ExitCode Run(int argc, char** argv) {
  CLI::App app("Talks to a Gradwire server.", "gradwire");
  app.footer(kFooter);
  app.set_version_flag("--version", "gradwire " GRADWIRE_VERSION);

  std::string address = kDefaultAddress;
  double timeout_seconds = 10;
  CLI::App& status =
      *app.add_subcommand("status", "Show the server's health, version, device and memory");
  // They may come before or after the command, and its own help lists them.
  for (CLI::App* command : {&app, &status}) {
    CLI::Option* server = command->add_option("-s,--server", address, "The server's address");
    server->type_name("HOST:PORT")->capture_default_str();
    if (command == &app) server->envname("GRADWIRE_SERVER");
    command->add_option("--timeout", timeout_seconds, "How long to wait for an answer")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 86400.0).description(""))
        ->capture_default_str();
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kUsage;
  }
  if (status.parsed()) return PrintStatus(address, absl::Seconds(timeout_seconds));
  absl::FPrintF(stderr, "%s", app.help());
  return kUsage;
}

}  // namespace
}  // namespace gradwire::client

int main(int argc, char** argv) { return gradwire::client::Run(argc, argv); }
