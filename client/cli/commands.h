// The commands. Each fills in the invocation's report, which is printed only if it succeeds.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options.h"

namespace gradwire::client {

class Invocation;

absl::Status StatusCommand(Invocation& invocation);
absl::Status ListCommand(Invocation& invocation);
absl::Status DescribeCommand(Invocation& invocation);
absl::Status PutCommand(Invocation& invocation);
absl::Status GetCommand(Invocation& invocation);
absl::Status ReleaseCommand(Invocation& invocation);
absl::Status SaveCommand(Invocation& invocation);

absl::Status EvalCommand(Invocation& invocation);
absl::Status GradCommand(Invocation& invocation);
absl::Status JacobianCommand(Invocation& invocation);
absl::Status ExplainCommand(Invocation& invocation);
absl::Status CheckCommand(Invocation& invocation);

absl::Status CombineCommand(Invocation& invocation);
absl::Status StepCommand(Invocation& invocation);

using Command = absl::Status (*)(Invocation&);

// Prints the result or the failure, and returns the exit code.
int RunCommand(Command command, const CommandOptions& options);

}  // namespace gradwire::client
