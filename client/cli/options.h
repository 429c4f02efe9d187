// What the command line says. Each command reads its own part.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gradwire/credentials.h"

namespace gradwire::client {

struct CommandOptions {
  std::string server;
  std::optional<double> timeout_seconds;
  bool json = false;
  std::string token_file;
  bool uses_tls = false;
  Tls tls;

  // The first positional argument: a graph, an expression or an object.
  std::string subject;
  // Step's second one.
  std::string gradients;
  // The rest of them.
  std::vector<std::string> arguments;

  std::string out;
  std::string then;
  std::vector<std::string> frozen;
  std::vector<std::string> outputs;
  std::vector<std::string> wrt;
  std::optional<int64_t> seed;
  bool check_finite = false;
  std::string cotangent;
  std::string into;
  std::string weight;

  bool sparse = false;
  bool hessian = false;
  bool forward = false;
  bool dot = false;
  std::optional<double> difference_step;
  std::optional<double> tolerance;

  std::string name;
  std::string match;
  std::string join;
  bool measure = false;

  std::string rule;
  bool average = false;
  bool clear = false;
  std::string transform;
  std::string non_finite;
};

}  // namespace gradwire::client
