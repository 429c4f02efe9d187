#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/backend.h"
#include "server/state/manifest.h"
#include "server/state/moment.h"
#include "server/state/objects.h"
#include "server/state/saved_state.h"

namespace gradwire::server::state {

// The saves of one tenant. A save writes and syncs new files for the objects that changed, then
// renames a manifest into place, and only then removes what the last save alone needed.
// Thread-safe.
class TenantFolder {
 public:
  // The folder need not exist yet.
  TenantFolder(Path path, Backend& backend) : path_(std::move(path)), backend_(backend) {}

  // Gives the saved objects their names, and logs and marks those that it cannot load. It changes
  // no file, and fails only for a newer format or a folder that cannot be listed.
  absl::Status Load();
  // Removes what an interrupted save left.
  void Tidy();

  // A failure leaves the last save, or this one if only its last steps failed.
  absl::StatusOr<SaveReport> Save();

  int64_t damaged_count() const { return damaged_count_; }

 private:
  // A file that holds one state of an object.
  struct Written {
    std::weak_ptr<const void> state;  // Weak, so that it keeps no tensor alive.
    std::vector<bool> has_master;
    StoredFile file;
  };
  using WrittenByState = absl::flat_hash_map<const void*, Written>;

  struct Draft {
    Manifest manifest;
    WrittenByState written;
    std::vector<ManifestEntry> withheld;
    SaveReport report;
  };

  absl::Status LoadManifest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status LoadObject(const ManifestEntry& entry, Loaded& loaded)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetAside(const std::string& file_name, absl::string_view cause)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::StatusOr<Draft> WriteObjects(Moment moment) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const Written* FindUnchanged(const CapturedObject& captured)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void KeepDamaged(const std::set<std::string>& damaged_names, Draft& draft) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasBothManifests() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Publish(const Manifest& manifest) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<std::string> Unlisted() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveUnlisted() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Path path_;
  Backend& backend_;
  std::atomic<int64_t> damaged_count_ = 0;

  absl::Mutex mutex_;
  // An error if no copy of the manifest is whole. Nothing in the folder is then touched.
  absl::Status usable_ ABSL_GUARDED_BY(mutex_);
  int64_t last_generation_ ABSL_GUARDED_BY(mutex_) = 0;  // The highest that a file may have.
  // The newest manifest that is known to be durable. Generation 0 means that there is none.
  Manifest saved_ ABSL_GUARDED_BY(mutex_);
  int64_t saved_generation_ ABSL_GUARDED_BY(mutex_) = 0;
  // Whether a failed save left a newer one, which a restart might find.
  bool is_in_doubt_ ABSL_GUARDED_BY(mutex_) = false;
  WrittenByState written_ ABSL_GUARDED_BY(mutex_);
  // Objects that were not loaded. Each save lists them again, for the next start to try.
  std::vector<ManifestEntry> withheld_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> set_aside_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire::server::state
