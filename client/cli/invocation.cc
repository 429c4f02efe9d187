#include "client/cli/invocation.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

absl::StatusOr<ExitCode> RunAndPrint(Command command, const CommandOptions& options) {
  Invocation invocation(options);
  RETURN_IF_ERROR(invocation.OpenOutput());
  RETURN_IF_ERROR(command(invocation));
  const std::string text = invocation.report().Finish();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return FileError("standard output", std::generic_category().message(errno));
  }
  return invocation.exit_code();
}

}  // namespace

Invocation::~Invocation() { Overwrite(""); }

// No flag takes the token itself, which any user of the machine could then read in `ps`.
absl::StatusOr<Credentials> Invocation::ReadCredentials() const {
  Credentials credentials;
  if (!options_.token_file.empty()) {
    ASSIGN_OR_RETURN(credentials.token, LoadText(options_.token_file));
  } else if (const char* token = std::getenv("GRADWIRE_TOKEN")) {
    credentials.token = token;
  }
  const Tls& tls = options_.tls;
  if (options_.uses_tls ||
      !(tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty()) {
    credentials.tls = tls;
  }
  return credentials;
}

absl::StatusOr<Client> Invocation::Connect() {
  if (client_) return *client_;
  ConnectOptions settings;
  ASSIGN_OR_RETURN(settings.credentials, ReadCredentials());
  if (options_.timeout_seconds) {
    settings.connect_timeout = settings.call_timeout = absl::Seconds(*options_.timeout_seconds);
  }
  if (isatty(STDERR_FILENO) != 0) {
    settings.on_progress = [this](const Progress& progress) { ShowProgress(progress); };
  }
  ASSIGN_OR_RETURN(client_, Client::Connect(options_.server, settings));
  return *client_;
}

absl::StatusOr<FoundObject> Invocation::Find(const std::string& reference) {
  ASSIGN_OR_RETURN(const std::string name, ObjectName(reference));
  ASSIGN_OR_RETURN(const Client client, Connect());
  return client.Find(name);
}

absl::Status Invocation::OpenOutput() {
  if (options_.out.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(output_, OutputFile::Open(options_.out));
  return absl::OkStatus();
}

absl::Status Invocation::Deliver(std::string key, const std::string& heading,
                                 const TensorList& tensors) {
  if (output_ == nullptr) {
    report_.AddTensors(std::move(key), heading, tensors);
    return absl::OkStatus();
  }
  NamedTensors present;
  Names names;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) continue;
    present.emplace_back(name, *tensor);
    names.push_back(name);
  }
  RETURN_IF_ERROR(output_->Write(present));
  report_.AddField("file", options_.out);
  report_.AddField("written", names);
  const size_t absent_count = tensors.size() - present.size();
  report_.AddText(absl::StrCat(
      "Wrote ", FormatCount(std::ssize(present), "tensor"), " to ", Printable(options_.out),
      absent_count > 0 ? absl::StrCat(" (", absent_count, " absent)") : ""));
  return absl::OkStatus();
}

void Invocation::ShowProgress(const Progress& progress) {
  if (progress.done_bytes >= progress.total_bytes) return Overwrite("");
  constexpr int kBarWidth = 30;
  const int64_t percent = 100 * progress.done_bytes / progress.total_bytes;
  Overwrite(absl::StrFormat("%s [%-*s] %2d%% of %s", progress.is_upload ? "Sending" : "Receiving",
                            kBarWidth, std::string(percent * kBarWidth / 100, '='), percent,
                            FormatBytes(progress.total_bytes)));
}

void Invocation::Overwrite(const std::string& line) {
  if (line == progress_line_) return;
  absl::FPrintF(stderr, "\r%-*s\r", progress_line_.size(), line);
  progress_line_ = line;
}

absl::StatusOr<std::string> ObjectName(const std::string& reference) {
  std::string name(absl::StripPrefix(reference, "@"));
  if (name.empty()) return UsageError("an object's name is empty");
  if (!IsUtf8(name)) return UsageError("the name ", Quoted(name), " is not UTF-8");
  return name;
}

int RunCommand(Command command, const CommandOptions& options) {
  absl::StatusOr<ExitCode> code;
  try {
    code = RunAndPrint(command, options);
  } catch (const std::bad_alloc&) {
    code = absl::ResourceExhaustedError("this machine has too little memory for the tensors");
  }
  return static_cast<int>(code.ok() ? *code : ReportFailure(code.status(), options.json));
}

}  // namespace gradwire::client
