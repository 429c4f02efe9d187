#pragma once

#include <variant>

#include "server/server.h"

namespace gradwire::server {

struct ExitCode {
  int value = 0;
};

// Reads the command line, and GRADWIRE_* variables for the flags that it lacks. After printing
// help, the version or a mistake, or after a probe, it returns the code to exit with.
std::variant<ServerOptions, ExitCode> ParseFlags(int argc, const char* const* argv);

}  // namespace gradwire::server
