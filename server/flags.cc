#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdlib>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/version.h"

namespace gradwire::server {
namespace {

constexpr int kUsageExitCode = 2;

template <typename Value>
CLI::Option* AddFlag(CLI::App& app, const std::string& name, const std::string& placeholder,
                     Value& value, const std::string& help) {
  const std::string variable = absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
  return app.add_option("--" + name, value, help)
      ->envname("GRADWIRE_" + variable)
      ->type_name(placeholder)
      ->capture_default_str();
}

template <typename Parsed>
Parsed ParseOrThrow(const std::string& flag, const std::string& text) {
  const absl::StatusOr<Parsed> parsed = Parsed::Parse(text);
  if (!parsed.ok()) throw CLI::ValidationError(flag, std::string(parsed.status().message()));
  return *parsed;
}

}  // namespace

std::variant<ServerOptions, ExitCode> ParseFlags(int argc, const char* const* argv) {
  using Seconds = std::chrono::duration<double>;
  ServerOptions options;
  std::string listen = options.listen.ToString();
  std::string metrics_listen = options.metrics_listen->ToString();
  std::string device = "auto";
  double idle_seconds = Seconds(options.handles.idle_timeout).count();

  CLI::App app("Gradwire's server: computes gradients for gRPC clients.", "gradwire-server");
  app.set_version_flag("--version", kVersion);
  AddFlag(app, "listen", "HOST:PORT", listen, "Where to serve gRPC. Port 0 takes a free one.");
  AddFlag(app, "metrics-listen", "HOST:PORT", metrics_listen,
          "Where to serve Prometheus metrics, or `off`.");
  AddFlag(app, "device", "NAME", device,
          "auto, cpu, cuda or cuda:N. auto takes the first GPU if it works, else the CPU.");
  AddFlag(app, "threads", "COUNT", options.device.threads,
          "Threads for computing on the CPU. 0 means one for each core.")
      ->check(CLI::Range(0, 1024).description(""));
  AddFlag(app, "memory-limit", "SIZE", options.device.memory_limit_bytes,
          "The most memory for tensors, such as 8GiB. 0 means what the device has.")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
  AddFlag(app, "idle-timeout", "SECONDS", idle_seconds,
          "How long an unused object with no lease lives.");

  try {
    app.parse(argc, argv);
    // An operator who sets these would otherwise trust a server that is open, or that saves
    // nothing.
    for (const char* variable : {"GRADWIRE_TOKEN_FILE", "GRADWIRE_STATE_DIR", "GRADWIRE_PEERS"}) {
      if (const char* value = std::getenv(variable); value != nullptr && *value != '\0') {
        throw CLI::ValidationError(variable, "is set, but this server has no such feature");
      }
    }
    constexpr double kMaxIdleSeconds = 1e9;
    if (!(idle_seconds > 0 && idle_seconds <= kMaxIdleSeconds)) {
      throw CLI::ValidationError("--idle-timeout", "must be above 0 and at most 1e9 seconds");
    }
    if (options.device.memory_limit_bytes < 0) {
      throw CLI::ValidationError("--memory-limit", "is negative or too large");
    }
    options.handles.idle_timeout = std::chrono::ceil<Clock::duration>(Seconds(idle_seconds));
    options.listen = ParseOrThrow<Address>("--listen", listen);
    options.metrics_listen.reset();
    if (metrics_listen != "off") {
      options.metrics_listen = ParseOrThrow<Address>("--metrics-listen", metrics_listen);
    }
    options.device.name = ParseOrThrow<DeviceName>("--device", device);
  } catch (const CLI::ParseError& error) {
    return ExitCode{app.exit(error) == 0 ? 0 : kUsageExitCode};
  }
  return options;
}

}  // namespace gradwire::server
