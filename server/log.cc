#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

namespace gradwire::server {
namespace {

void Log(spdlog::level::level_enum level, absl::string_view message) {
  static spdlog::logger logger("gradwire", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  std::string line;
  for (const char& character : message) {
    const bool is_control = absl::ascii_iscntrl(character);
    line += is_control ? absl::CEscape({&character, 1}) : std::string(1, character);
  }
  logger.log(level, spdlog::string_view_t(line));
}

}  // namespace

void LogInfo(absl::string_view message) { Log(spdlog::level::info, message); }
void LogError(absl::string_view message) { Log(spdlog::level::err, message); }

}  // namespace gradwire::server
