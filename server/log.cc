#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/language/utf8.h"
#include "server/clock.h"

namespace gradwire::server {
namespace {

void AppendJsonString(absl::string_view text, std::string& line) {
  constexpr int32_t kReplacement = 0xFFFD;
  line += '"';
  while (!text.empty()) {
    const language::Character character = language::DecodeUtf8(text);
    if (character.code == '"' || character.code == '\\') line += '\\';
    if (character.IsPrintable()) {
      absl::StrAppend(&line, text.substr(0, character.size_bytes));
    } else {
      const int32_t code = character.code < 0 ? kReplacement : character.code;
      absl::StrAppend(&line, "\\u", absl::Hex(code, absl::kZeroPad4));
    }
    text.remove_prefix(character.size_bytes);
  }
  line += '"';
}

spdlog::logger MakeLogger() {
  spdlog::logger logger("gradwire", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
                     spdlog::pattern_time_type::utc);
  return logger;
}

void Log(spdlog::level::level_enum level, absl::string_view message,
         std::initializer_list<LogField> fields) {
  static spdlog::logger logger = MakeLogger();
  std::string line;
  AppendJsonString(message, line);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    absl::StrAppend(&line, ",\"", name, "\":");
    AppendJsonString(value, line);
  }
  logger.log(level, spdlog::string_view_t(line));
}

}  // namespace

void LogInfo(absl::string_view message, std::initializer_list<LogField> fields) {
  Log(spdlog::level::info, message, fields);
}

void LogError(absl::string_view message, std::initializer_list<LogField> fields) {
  Log(spdlog::level::err, message, fields);
}

void LogSparingly(absl::string_view message, std::initializer_list<LogField> fields) {
  constexpr int kLinesPerSecond = 100;
  static absl::Mutex mutex(absl::kConstInit);
  static Clock::time_point second_ends;
  static int64_t asked = 0;  // In this second.
  int64_t left_out = 0;
  {
    const absl::MutexLock lock(&mutex);
    if (const Clock::time_point now = Clock::now(); now >= second_ends) {
      second_ends = now + std::chrono::seconds(1);
      left_out = std::exchange(asked, 0) - kLinesPerSecond;
    }
    if (++asked > kLinesPerSecond) return;
  }
  if (left_out > 0) LogInfo(absl::StrCat(left_out, " lines about calls were left out"));
  LogInfo(message, fields);
}

}  // namespace gradwire::server
