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
  // An unset shell variable must not turn off tokens, say.
  const auto check = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
  return app.add_option("--" + name, value, help)
      ->check(check)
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

void AddAccessFlags(CLI::App& app, ServerOptions& options, bool& allows_insecure) {
  AddFlag(app, "tls-cert", "FILE", options.tls.certificate, "The server's PEM certificate chain.");
  AddFlag(app, "tls-key", "FILE", options.tls.key, "Its PEM key.");
  AddFlag(app, "tls-client-ca", "FILE", options.tls.client_authority,
          "Admits only clients with a certificate from one of these PEM authorities.");
  AddFlag(app, "token-file", "FILE", options.token_file,
          "Lines of `TENANT TOKEN`. Each call then needs a token.");
  app.add_flag("--allow-insecure", allows_insecure,
               "Listen beyond loopback without both TLS and authentication.")
      ->envname("GRADWIRE_ALLOW_INSECURE");
}

void CheckAccess(const ServerOptions& options, bool allows_insecure) {
  const TlsOptions& tls = options.tls;
  const bool has_tls = !tls.certificate.empty();
  if (has_tls == tls.key.empty() || (!has_tls && !tls.client_authority.empty())) {
    throw CLI::ValidationError("TLS", "needs both --tls-cert and --tls-key");
  }
  const bool authenticates = !options.token_file.empty() || !tls.client_authority.empty();
  if (options.listen.IsLoopback() || (has_tls && authenticates) || allows_insecure) return;
  throw CLI::ValidationError("--listen",
                             "beyond loopback it needs --tls-cert and --tls-key, and --token-file "
                             "or --tls-client-ca; or else --allow-insecure");
}

void AddSizeFlag(CLI::App& app, const std::string& name, int64_t& size_bytes,
                 const std::string& help) {
  const auto to_bytes = [](std::string& text) -> std::string {
    if (text.find_first_of(".,") != std::string::npos)
      return "a size is a whole number with a unit, such as 1536MiB";
    return CLI::AsSizeValue(/*kb_is_1000=*/true)(text);
  };
  AddFlag(app, name, "SIZE", size_bytes, help)->transform(CLI::Validator(to_bytes, ""));
}

void AddTenantFlags(CLI::App& app, TenantOptions& options) {
  AddSizeFlag(app, "tenant-memory-limit", options.memory_limit_bytes,
              "The most memory for each tenant's tensors. 0 means no limit of its own.");
  AddFlag(app, "max-handles", "COUNT", options.handles.max_handles,
          "The most live handles of each tenant.")
      ->check(CLI::Range(1, 1'000'000'000).description(""));
  AddFlag(app, "max-calls", "COUNT", options.max_calls,
          "The most running or waiting calls and streams of each tenant.")
      ->check(CLI::Range(1, 100'000).description(""));
}

void AddStateFlags(CLI::App& app, StateOptions& options) {
  AddFlag(app, "state-dir", "FOLDER", options.folder,
          "Where named objects are saved, so that they survive a restart.");
  AddFlag(app, "save-interval", "SECONDS", options.save_interval_seconds,
          "The time between saves. 0 saves only on request and when stopping.");
}

void AddGroupFlags(CLI::App& app, std::string& peers, GroupOptions& options) {
  AddFlag(app, "peers", "HOST:PORT,...", peers,
          "The addresses of a group's servers, in the order of their ranks.");
  AddFlag(app, "rank", "NUMBER", options.rank, "This server's place in --peers, from 0.")
      ->default_str("");
  AddFlag(app, "peer-ca", "FILE", options.authority,
          "The authorities of the peers' certificates. By default --tls-client-ca, or --tls-cert.");
  AddFlag(app, "collective-timeout", "SECONDS", options.timeout_seconds,
          "The longest that a collective waits for the other ranks.");
}

// Returns the server's own address, which is where it listens unless told.
std::optional<Address> ReadGroup(const CLI::App& app, const std::string& peers,
                                 ServerOptions& options) {
  GroupOptions& group = options.group;
  if (!(group.timeout_seconds > 0 && group.timeout_seconds <= 1e6)) {
    throw CLI::ValidationError("--collective-timeout", "must be above 0 and at most 1e6 seconds");
  }
  if (peers.empty() != (app.count("--rank") == 0))
    throw CLI::ValidationError("--peers and --rank", "go together");
  if (!group.authority.empty() && options.tls.certificate.empty())
    throw CLI::ValidationError("--peer-ca", "needs --tls-cert");
  if (peers.empty()) return std::nullopt;
  group.peers = ParseOrThrow<GroupOptions>("--peers", peers).peers;
  if (group.rank < 0 || group.rank >= group.size()) {
    throw CLI::ValidationError("--rank", absl::StrCat("must be from 0 to ", group.size() - 1));
  }
  return group.peers[group.rank];
}

std::string DefaultKernelFolder() {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", ""), {"HOME", "/.cache"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/')
      return absl::StrCat(folder, below, "/gradwire/kernels");
  }
  return "off";
}

void CheckState(const StateOptions& options) {
  if (options.save_interval_seconds >= 0 && options.save_interval_seconds <= 1e9) return;
  throw CLI::ValidationError("--save-interval", "must be from 0 to 1e9 seconds");
}

}  // namespace

std::variant<ServerOptions, ExitCode> ParseFlags(int argc, const char* const* argv) {
  using Seconds = std::chrono::duration<double>;
  ServerOptions options;
  std::string listen = options.listen.ToString();
  std::string metrics_listen = options.metrics_listen->ToString();
  std::string health_listen = "off";
  std::string device = "auto";
  std::string peers;
  std::string kernel_folder = DefaultKernelFolder();
  bool allows_insecure = false;
  bool probes = false;
  double idle_seconds = Seconds(options.tenants.handles.idle_timeout).count();

  CLI::App app("Gradwire's server: computes gradients for gRPC clients.", "gradwire-server");
  app.set_version_flag("--version", kVersion);
  AddFlag(app, "listen", "HOST:PORT", listen, "Where to serve gRPC. Port 0 takes a free one.");
  AddFlag(app, "metrics-listen", "HOST:PORT", metrics_listen,
          "Where to serve Prometheus metrics, or `off`.");
  AddFlag(app, "health-listen", "HOST:PORT", health_listen,
          "Where to serve gRPC health alone, without TLS, or `off`.");
  AddFlag(app, "device", "NAME", device,
          "auto, cpu, cuda or cuda:N. auto takes the first GPU if it works, else the CPU.");
  AddFlag(app, "threads", "COUNT", options.device.threads,
          "Threads for computing on the CPU. 0 means one for each core.")
      ->check(CLI::Range(0, 1024).description(""));
  AddSizeFlag(app, "memory-limit", options.device.memory_limit_bytes,
              "The most memory for tensors, such as 8GiB. 0 means what the device has.");
  AddFlag(app, "kernel-cache-dir", "FOLDER", kernel_folder,
          "Where a GPU's compiled kernels are kept between runs, or `off`.");
  AddFlag(app, "idle-timeout", "SECONDS", idle_seconds,
          "How long an unused object with no lease lives.");
  AddTenantFlags(app, options.tenants);
  AddStateFlags(app, options.state);
  AddGroupFlags(app, peers, options.group);
  AddAccessFlags(app, options, allows_insecure);
  app.add_flag("--probe", probes,
               "Exit with 0 if the server at --metrics-listen is serving, or else 1.");

  try {
    app.parse(argc, argv);
    constexpr double kMaxIdleSeconds = 1e9;
    if (!(idle_seconds > 0 && idle_seconds <= kMaxIdleSeconds)) {
      throw CLI::ValidationError("--idle-timeout", "must be above 0 and at most 1e9 seconds");
    }
    if (options.device.memory_limit_bytes < 0) {
      throw CLI::ValidationError("--memory-limit", "is negative or too large");
    }
    if (options.tenants.memory_limit_bytes < 0) {
      throw CLI::ValidationError("--tenant-memory-limit", "is negative or too large");
    }
    options.tenants.handles.idle_timeout =
        std::chrono::ceil<Clock::duration>(Seconds(idle_seconds));
    options.listen = ParseOrThrow<Address>("--listen", listen);
    if (const auto own = ReadGroup(app, peers, options); own && app.count("--listen") == 0)
      options.listen = *own;
    options.metrics_listen.reset();
    if (metrics_listen != "off") {
      options.metrics_listen = ParseOrThrow<Address>("--metrics-listen", metrics_listen);
    }
    if (probes) {
      if (!options.metrics_listen) throw CLI::ValidationError("--probe", "needs --metrics-listen");
      return ExitCode{ProbeHealth(*options.metrics_listen) ? 0 : 1};
    }
    if (health_listen != "off") {
      options.health_listen = ParseOrThrow<Address>("--health-listen", health_listen);
    }
    CheckAccess(options, allows_insecure);
    CheckState(options.state);
    if (kernel_folder != "off") options.device.kernel_folder = kernel_folder;
    options.device.name = ParseOrThrow<DeviceName>("--device", device);
  } catch (const CLI::ParseError& error) {
    return ExitCode{app.exit(error) == 0 ? 0 : kUsageExitCode};
  }
  return options;
}

}  // namespace gradwire::server
