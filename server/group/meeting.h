#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/group/group.h"

namespace gradwire::server {

// One rank's side of a conversation in rounds. In each, rank 0 reads every rank's text, and they
// all read the list from it. The ranks find one another by `topic`, and from then on by their
// meetings' own names, so that no later meeting can be mistaken for this one.
class Meeting {
 public:
  Meeting(Group& group, std::string topic);
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting();

  // False where another meeting on this server has the topic. It must not be used then.
  bool has_topic() const { return has_topic_; }
  // Rank 0's, once there has been a round.
  const std::string& name() const { return authors_[0]; }
  // The rank that the last round was waiting for, if it failed so. Otherwise -1.
  int awaited() const { return awaited_; }

  // Gives every rank's text. Rank 0 calls `before_answer` when it has them all. It waits for as
  // long as the thread's job is wanted.
  absl::StatusOr<std::vector<std::string>> Exchange(
      std::string text, absl::FunctionRef<absl::Status()> before_answer);

  // On rank 0, tells those who wait for it why the last round failed.
  void Announce(absl::string_view failure);

 private:
  absl::Status Gather(peer::Note& all);
  absl::Status Follow(peer::Note& note);
  void Answer(peer::Note note);
  std::string KeyOf(int rank) const;

  Group& group_;
  const int rank_;
  const std::string topic_;
  const bool has_topic_;
  std::vector<std::string> authors_;  // By rank. Empty until that one has been heard from.
  int round_ = -1;
  int awaited_ = -1;
};

}  // namespace gradwire::server
