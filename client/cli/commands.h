// The commands. Each fills in the session's report, which is printed only if it succeeds.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options.h"

namespace gradwire::client {

class Session;

absl::Status StatusCommand(Session& session);
absl::Status ListCommand(Session& session);
absl::Status DescribeCommand(Session& session);
absl::Status PutCommand(Session& session);
absl::Status GetCommand(Session& session);
absl::Status ReleaseCommand(Session& session);

absl::Status EvalCommand(Session& session);
absl::Status GradCommand(Session& session);
absl::Status JacobianCommand(Session& session);
absl::Status ExplainCommand(Session& session);
absl::Status CheckCommand(Session& session);

absl::Status CombineCommand(Session& session);
absl::Status StepCommand(Session& session);

using Command = absl::Status (*)(Session&);

// Prints the result or the failure, and returns the exit code.
int RunCommand(Command command, const CommandOptions& options);

}  // namespace gradwire::client
