// One run of one command.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/failures.h"
#include "client/cli/files.h"
#include "client/cli/options.h"
#include "client/cli/report.h"
#include "gradwire/client.h"

namespace gradwire::client {

class Invocation {
 public:
  explicit Invocation(const CommandOptions& options) : options_(options), report_(options.json) {}
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;
  ~Invocation();

  const CommandOptions& options() const { return options_; }
  Report& report() { return report_; }

  // Of a command that has a report to print, and yet bad news.
  ExitCode exit_code() const { return exit_code_; }
  void set_exit_code(ExitCode code) { exit_code_ = code; }

  absl::StatusOr<Credentials> ReadCredentials() const;
  // Connects at first use, so that a mistake in a file needs no server to be found.
  absl::StatusOr<Client> Connect();

  // By a name or a handle, with or without an '@'.
  absl::StatusOr<FoundObject> Find(const std::string& reference);

  absl::Status OpenOutput();
  // Into the file of --out, without the absent ones, or else into the report.
  absl::Status Deliver(std::string key, const std::string& heading, const TensorList& tensors);

 private:
  void ShowProgress(const Progress& progress);
  void Overwrite(const std::string& line);

  const CommandOptions& options_;
  Report report_;
  ExitCode exit_code_ = ExitCode::kSuccess;
  std::unique_ptr<OutputFile> output_;
  std::string progress_line_;
  std::optional<Client> client_;
};

// Without any '@'. Fails unless it could be an object's name.
absl::StatusOr<std::string> ObjectName(const std::string& reference);

}  // namespace gradwire::client
