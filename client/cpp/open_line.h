#pragma once

#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/channel.h"

namespace gradwire::client {

// A message on an open stream costs gRPC half of what a call does. So once calls follow one another
// closely, as in a training loop, they go as single steps of a RunStream. Thread-safe.
class OpenLine {
 public:
  explicit OpenLine(const Channel& channel) : channel_(channel) {}
  ~OpenLine();

  // As Channel::Call. The request is as it was afterwards.
  absl::Status Call(google::protobuf::Message& request, google::protobuf::Message& response,
                    absl::Time deadline);

  // An open stream counts among the tenant's calls.
  void CloseIfIdleFor(absl::Duration duration);

 private:
  // Nothing where the request must go as a call of its own.
  std::optional<absl::Status> TryStep(const google::protobuf::FieldDescriptor* field,
                                      google::protobuf::Message& request,
                                      google::protobuf::Message& response)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Channel& channel_;
  absl::Mutex mutex_;
  std::unique_ptr<StreamCall> stream_ ABSL_GUARDED_BY(mutex_);
  int streak_ ABSL_GUARDED_BY(mutex_) = 0;  // Of calls that came soon after the one before.
  absl::Time last_end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::client
