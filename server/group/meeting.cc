#include "server/group/meeting.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

std::string NewMeetingName() {
  thread_local absl::BitGen random;
  return absl::StrCat("meeting ", absl::Hex(absl::Uniform<uint64_t>(random)), "-",
                      absl::Hex(absl::Uniform<uint64_t>(random)));
}

}  // namespace

Meeting::Meeting(Group& group, std::string topic)
    : group_(group),
      rank_(group.options.rank),
      topic_("topic " + std::move(topic)),
      has_topic_(group.board.Claim(topic_)),
      authors_(group.options.size()) {
  authors_[rank_] = NewMeetingName();
  group_.board.Claim(authors_[rank_]);
}

Meeting::~Meeting() {
  group_.board.Unclaim(authors_[rank_]);
  if (has_topic_) group_.board.Unclaim(topic_);
}

std::string Meeting::KeyOf(int rank) const { return absl::StrCat(authors_[rank], "/", round_); }

absl::StatusOr<std::vector<std::string>> Meeting::Exchange(
    std::string text, absl::FunctionRef<absl::Status()> before_answer) {
  ++round_;
  peer::Note note;
  note.set_author(authors_[rank_]);
  note.add_texts(std::move(text));
  GW_RETURN_IF_ERROR(rank_ == 0 ? Gather(note) : Follow(note));
  awaited_ = -1;
  if (!note.failure().empty()) return Failure(Reason::kPeerFailed, note.failure());
  if (note.texts_size() != group_.options.size()) {
    return Failure(Reason::kPeerFailed, "rank 0 gave an answer that this release cannot read");
  }
  std::vector<std::string> texts(note.texts().begin(), note.texts().end());
  if (rank_ == 0) {
    GW_RETURN_IF_ERROR(before_answer());
    Answer(std::move(note));
  }
  return texts;
}

absl::Status Meeting::Gather(peer::Note& all) {
  std::vector<Links::Question> questions;
  for (int rank = 1; rank < group_.options.size(); ++rank) {
    questions.push_back({rank, round_ == 0 ? topic_ : KeyOf(rank), authors_[rank]});
    all.add_texts();
  }
  const auto accept = [&](int rank, peer::Note& note) {
    if (round_ == 0) {
      const absl::MutexLock lock(&group_.mutex);
      if (group_.answered.Find(note.author())) return false;
      group_.answered.Insert(note.author(), true, 1);
      authors_[rank] = note.author();
    }
    if (!note.texts().empty()) all.set_texts(rank, std::move(*note.mutable_texts(0)));
    return true;
  };
  return group_.links.Ask(questions, accept, awaited_);
}

absl::Status Meeting::Follow(peer::Note& note) {
  const std::string key = round_ == 0 ? topic_ : KeyOf(rank_);
  group_.board.Post(key, std::make_shared<const peer::Note>(std::exchange(note, {})));
  const absl::Cleanup remove = [&] { group_.board.Remove(key); };
  const auto accept = [&](int /*rank*/, peer::Note& answer) {
    note = std::move(answer);
    authors_[0] = note.author();
    return true;
  };
  return group_.links.Ask({{0, KeyOf(rank_), authors_[0]}}, accept, awaited_);
}

void Meeting::Answer(peer::Note note) {
  const auto shared = std::make_shared<const peer::Note>(std::move(note));
  for (int rank = 1; rank < group_.options.size(); ++rank) {
    if (!authors_[rank].empty()) group_.board.Leave(KeyOf(rank), shared);
  }
}

void Meeting::Announce(absl::string_view failure) {
  if (rank_ != 0) return;
  peer::Note note;
  note.set_failure(std::string(failure));
  Answer(std::move(note));
}

}  // namespace gradwire::server
