#include "tests/client/server_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace gradwire::client {

ServerProcess::ServerProcess() {
  const char* device = std::getenv("GRADWIRE_DEVICE");
  int output[2];
  if (pipe(output) != 0) return;
  id_ = fork();
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A test that crashes must not leave it behind.
    dup2(output[1], STDOUT_FILENO);
    execl(GRADWIRE_SERVER_PATH, GRADWIRE_SERVER_PATH, "--device", device ? device : "cpu",
          "--listen=127.0.0.1:0", "--metrics-listen=off", nullptr);
    _exit(127);
  }
  close(output[1]);
  FILE* announcement = fdopen(output[0], "r");
  char address[64];
  if (fscanf(announcement, "%*s listening grpc=%63s", address) == 1) address_ = address;
  fclose(announcement);
}

void ServerProcess::Kill() {
  if (id_ <= 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
  id_ = 0;
}

}  // namespace gradwire::client
