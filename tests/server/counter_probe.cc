// Preloaded into a server that runs under the CUDA simulator, so that a test in another process can
// read the simulator's counters. It answers each byte on standard input with a line of JSON.
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <thread>

#include "tests/cuda_sim/control.h"

namespace gradwire::cuda_sim {
namespace {

void AnswerRequests() {
  for (char request = 0; read(STDIN_FILENO, &request, 1) == 1;) {
    const Counters counters = FindSimulator()->counters();
    dprintf(STDOUT_FILENO,
            "{\"launches\": %" PRId64 ", \"transfers\": %" PRId64 ", \"host_waits\": %" PRId64
            "}\n",
            counters.launches, counters.transfers, counters.host_waits);
  }
}

[[gnu::constructor]] void Start() { std::thread(AnswerRequests).detach(); }

}  // namespace
}  // namespace gradwire::cuda_sim
