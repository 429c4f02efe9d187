#include <malloc.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/cpu/host.h"
#include "server/flags.h"
#include "server/log.h"
#include "server/server.h"

namespace gradwire::server {
namespace {

std::atomic<bool> stop_requested = false;

// A second signal of the same kind ends the process at once.
void StopOn(int signal) {
  struct sigaction action = {};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(signal, &action, nullptr);
}

void Announce(Server& server) {
  const Device& device = server.tenants().engine().device();
  LogInfo(absl::StrCat("computing on ", device.name(), " (", device.description(), ") because ",
                       server.tenants().device_reason()));
  // Scripts read this line.
  std::cout << "gradwire-server listening grpc=" << server.address().ToString() << " metrics="
            << (server.metrics_address() ? server.metrics_address()->ToString() : "off")
            << " device=" << device.name()
            << (server.health_address() ? " health=" + server.health_address()->ToString() : "")
            << '\n'
            << std::flush;
}

// Nothing on the device can be read any more, so nothing is saved, and no destructor may run.
[[noreturn]] void ExitAfterLosingDevice(Server& server) {
  constexpr int kDeviceLostExitCode = 3;
  server.StopServing();
  LogError("the device is lost after a fatal error: exiting, to be restarted");
  // Time for the failed calls' replies, and for those who watch the health.
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::_Exit(kDeviceLostExitCode);
}

int Run(const ServerOptions& options) {
  // Debian builds Abseil with this debugging aid on, which slows every lock, gRPC's too.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // No trim reaches the free megabytes at the end of each arena, and glibc would make eight a core.
  mallopt(M_ARENA_MAX, cpu::UsableCores());
  // Left to itself, NCCL would listen on an outer interface.
  if (options.group.size() > 0 && options.group.peers[options.group.rank].IsLoopback())
    setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
  StopOn(SIGTERM);
  StopOn(SIGINT);
  std::signal(SIGHUP, SIG_IGN);   // Operators send it for a reload, which needs no signal.
  std::signal(SIGPIPE, SIG_IGN);  // Whoever read the announcement may have closed the pipe.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on files' sizes fails only the save.

  const auto server = Server::Start(options);
  if (!server.ok()) {
    LogError(server.status().message());
    return EXIT_FAILURE;
  }
  Announce(**server);
  while (!stop_requested) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if ((*server)->tenants().engine().device().is_lost()) ExitAfterLosingDevice(**server);
    (*server)->Maintain();
  }
  LogInfo("stopping");
  return (*server)->StopAndSave().ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace gradwire::server

int main(int argc, char** argv) {
  const auto parsed = gradwire::server::ParseFlags(argc, argv);
  if (const auto* code = std::get_if<gradwire::server::ExitCode>(&parsed)) return code->value;
  return gradwire::server::Run(std::get<gradwire::server::ServerOptions>(parsed));
}
