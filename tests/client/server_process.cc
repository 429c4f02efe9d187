#include "tests/client/server_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace gradwire::client {

ServerProcess::ServerProcess(const std::vector<std::string>& flags) {
  const char* device = std::getenv("GRADWIRE_DEVICE");
  std::vector<const char*> arguments = {GRADWIRE_SERVER_PATH, "--device", device ? device : "cpu",
                                        "--metrics-listen=off"};
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  arguments.push_back(nullptr);
  int output[2];
  if (pipe(output) != 0) return;
  id_ = fork();
  if (id_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A test that crashes must not leave it behind.
    dup2(output[1], STDOUT_FILENO);
    execv(GRADWIRE_SERVER_PATH, const_cast<char**>(arguments.data()));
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
