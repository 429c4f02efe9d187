#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace gradwire::client {

// A real server on a free loopback port. It uses the CPU, unless GRADWIRE_DEVICE says otherwise.
class ServerProcess {
 public:
  explicit ServerProcess(const std::vector<std::string>& flags = {"--listen=127.0.0.1:0"});
  ~ServerProcess() { Kill(); }

  void Kill();

  const std::string& address() const { return address_; }

 private:
  pid_t id_ = 0;
  std::string address_;
};

}  // namespace gradwire::client
