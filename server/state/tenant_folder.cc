#include "server/state/tenant_folder.h"

#include <algorithm>
#include <system_error>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "server/calls.h"
#include "server/log.h"
#include "server/state/tensor_file.h"

namespace gradwire::server::state {
namespace {

absl::StatusOr<Manifest> ReadManifest(const Path& path) {
  GW_ASSIGN_OR_RETURN(File file, File::Open(path));
  GW_ASSIGN_OR_RETURN(const std::string text, file.Read(SizeOfFile(path).value_or(0)));
  return DecodeManifest(text);
}

}  // namespace

absl::Status TenantFolder::Load() {
  const absl::MutexLock lock(&mutex_);
  GW_RETURN_IF_ERROR(LoadManifest());
  if (!usable_.ok()) {
    LogError(absl::StrCat(path_.string(), ": ", usable_.message()));
    backend_.handles.MarkAllDamaged(usable_);
    damaged_count_ = 1;
    return absl::OkStatus();
  }

  std::vector<ManifestEntry> entries = saved_.objects;
  absl::c_stable_sort(entries, [](const auto& a, const auto& b) { return a.kind < b.kind; });
  Loaded loaded;
  for (const ManifestEntry& entry : entries) {
    const absl::Status status = CatchExceptions([&] {
      mutex_.AssertHeld();
      return LoadObject(entry, loaded);
    });
    if (status.ok()) continue;
    const absl::Status damage = Damaged("the saved object ", Quote(entry.name), " in ",
                                        entry.file.name, " was not loaded: ", status.message());
    LogError(absl::StrCat(path_.string(), ": ", damage.message()));
    if (!entry.name.empty()) backend_.handles.MarkDamaged(entry.name, damage);
    withheld_.push_back(entry);
  }
  for (const ManifestEntry& entry : entries) {
    // Whole parameters with no name, whose only optimizers are damaged.
    const bool is_unused = entry.name.empty() && loaded.sets[entry.set].parameters.use_count() == 1;
    if (is_unused) withheld_.push_back(entry);
  }
  damaged_count_ = std::ssize(withheld_) + std::ssize(set_aside_);
  return absl::OkStatus();
}

// Only the newest generation will do: an older one would silently undo an acknowledged save.
absl::Status TenantFolder::LoadManifest() {
  GW_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(path_));
  bool has_objects = false;
  for (const std::string& name : names) {
    const std::optional<int64_t> generation = GenerationOf(name);
    if (!generation) continue;
    last_generation_ = *generation;
    if (absl::c_linear_search(ManifestFileNames(*generation), name)) {
      saved_generation_ = *generation;
    }
    has_objects |= absl::EndsWith(name, ".safetensors");
  }
  if (saved_generation_ == 0 && !has_objects) return absl::OkStatus();

  usable_ = Damaged("the saved state has no whole manifest, so none of it was loaded, and nothing ",
                    "can be saved until an operator mends or moves the folder ",
                    Quote(path_.filename().string()));
  absl::Status too_new;
  std::vector<std::pair<std::string, absl::Status>> bad_copies;
  for (const std::string& name : ManifestFileNames(saved_generation_)) {
    if (!absl::c_binary_search(names, name)) continue;
    absl::StatusOr<Manifest> manifest = ReadManifest(path_ / name);
    if (absl::IsUnimplemented(manifest.status())) too_new = manifest.status();
    if (manifest.ok()) {
      saved_ = *std::move(manifest);
      usable_ = absl::OkStatus();
    } else {
      bad_copies.emplace_back(name, manifest.status());
    }
  }
  // Beside a good copy, a newer format is only a flipped bit.
  if (!usable_.ok() && !too_new.ok()) return too_new;
  for (const auto& [name, cause] : bad_copies) SetAside(name, cause.message());
  for (const std::string& name : saved_.set_aside) {
    if (absl::c_binary_search(names, name)) SetAside(name, "an earlier run set it aside");
  }
  return absl::OkStatus();
}

absl::Status TenantFolder::LoadObject(const ManifestEntry& entry, Loaded& loaded) {
  GW_ASSIGN_OR_RETURN(Object object, ReadObject(path_, entry, *backend_.engine, loaded));
  const CapturedObject captured = CaptureObject(entry.name, object);
  if (!entry.name.empty()) {
    const HandleTable::NameLock name(backend_.handles, entry.name);
    if (backend_.handles.FindNamed(entry.name)) return Damaged("its name is listed twice");
    GW_ASSIGN_OR_RETURN(const std::string handle, backend_.handles.NewHandle(object));
    backend_.handles.AddNamed(handle, std::move(object), name);
  }
  if (entry.kind != Kind::kOptimizer ||
      entry.parameters_checksum == loaded.sets[entry.set].checksum) {
    written_[captured.state.get()] = {captured.state, captured.has_master, entry.file};
  }
  return absl::OkStatus();
}

void TenantFolder::SetAside(const std::string& file_name, absl::string_view cause) {
  if (absl::c_linear_search(set_aside_, file_name)) return;
  LogError(
      absl::StrCat((path_ / file_name).string(), " is not used, and is left in place: ", cause));
  set_aside_.push_back(file_name);
}

void TenantFolder::Tidy() {
  const absl::MutexLock lock(&mutex_);
  // The run that wrote the manifest may have died before it was durable.
  is_in_doubt_ = !SyncFolder(path_).ok();
  for (const std::string& name : Unlisted()) {
    if (!withheld_.empty() && GenerationOf(name) < saved_generation_) {
      // An operator may have put it there, to mend the damage.
      SetAside(name, "it is of an earlier save. To go back to that one, replace the whole folder");
    } else {
      LogInfo(
          absl::StrCat("removing ", (path_ / name).string(), ", which the last save doesn't list"));
    }
  }
  damaged_count_ = usable_.ok() ? std::ssize(withheld_) + std::ssize(set_aside_) : 1;
  RemoveUnlisted();
}

absl::StatusOr<SaveReport> TenantFolder::Save() {
  const absl::MutexLock lock(&mutex_);
  Moment moment = CaptureMoment(backend_.handles);
  if (moment.objects.empty() && (saved_generation_ == 0 || !usable_.ok())) return SaveReport{};
  GW_RETURN_IF_ERROR(usable_);

  const absl::Cleanup tidy = [&] {
    mutex_.AssertHeld();
    RemoveUnlisted();
  };
  GW_RETURN_IF_ERROR(MakeFolder(path_));
  if (saved_generation_ == 0) {
    // An empty save comes first, so that files without a manifest always mean damage.
    GW_RETURN_IF_ERROR(SyncFolder(path_.parent_path()));
    ++last_generation_;
    GW_RETURN_IF_ERROR(Publish({}));
  }
  ++last_generation_;
  GW_ASSIGN_OR_RETURN(Draft draft, WriteObjects(std::move(moment)));
  if (draft.manifest != saved_ || is_in_doubt_ || !HasBothManifests()) {
    GW_RETURN_IF_ERROR(Publish(draft.manifest));
  }
  written_ = std::move(draft.written);
  withheld_ = std::move(draft.withheld);
  set_aside_ = std::move(draft.manifest.set_aside);
  damaged_count_ = std::ssize(withheld_) + std::ssize(set_aside_);
  return draft.report;
}

absl::StatusOr<TenantFolder::Draft> TenantFolder::WriteObjects(Moment moment) {
  Draft draft;
  absl::flat_hash_map<int64_t, std::string> checksums_by_set;
  for (CapturedObject& next : moment.objects) {
    // Dropped once written, so that the tensors that training has since replaced are freed.
    const CapturedObject captured = std::move(next);
    ManifestEntry entry = {captured.kind, captured.name, captured.set};
    if (const Written* unchanged = FindUnchanged(captured)) {
      entry.file = unchanged->file;
    } else {
      const std::string name =
          ObjectFileName(last_generation_, Count(draft.manifest.objects), captured.kind);
      GW_ASSIGN_OR_RETURN(entry.file,
                          WriteObject(path_ / name, captured, backend_.engine->device()));
      draft.report.written_bytes += entry.file.size_bytes;
    }
    if (entry.kind == Kind::kParameters) checksums_by_set[entry.set] = entry.file.checksum;
    if (entry.kind == Kind::kOptimizer) entry.parameters_checksum = checksums_by_set[entry.set];
    if (!entry.name.empty()) ++draft.report.object_count;
    // Graphs of one text are one object, whose first file the later saves share.
    draft.written.try_emplace(captured.state.get(),
                              Written{captured.state, captured.has_master, entry.file});
    draft.manifest.objects.push_back(std::move(entry));
  }
  KeepDamaged(moment.damaged_names, draft);
  return draft;
}

const TenantFolder::Written* TenantFolder::FindUnchanged(const CapturedObject& captured) {
  const auto found = written_.find(captured.state.get());
  if (found == written_.end()) return nullptr;
  const auto& [state, has_master, file] = found->second;
  if (state.expired() || has_master != captured.has_master) return nullptr;
  const std::optional<int64_t> size_bytes = SizeOfFile(path_ / file.name);
  if (size_bytes == file.size_bytes) return &found->second;
  if (size_bytes) SetAside(file.name, "its size has changed");
  return nullptr;
}

// A damaged object stays listed until a new one takes its name, and no optimizer needs it.
void TenantFolder::KeepDamaged(const std::set<std::string>& damaged_names, Draft& draft) const {
  absl::flat_hash_set<int64_t> needed_sets;
  for (const ManifestEntry& entry : withheld_) {
    if (entry.kind == Kind::kOptimizer && damaged_names.contains(entry.name)) {
      needed_sets.insert(entry.set);
    }
  }
  std::set<std::string> set_aside(set_aside_.begin(), set_aside_.end());
  for (ManifestEntry entry : withheld_) {
    if (!damaged_names.contains(entry.name)) entry.name.clear();
    const bool is_needed = entry.kind == Kind::kParameters && needed_sets.contains(entry.set);
    if (entry.name.empty() && !is_needed) {
      set_aside.insert(entry.file.name);
      continue;
    }
    draft.withheld.push_back(entry);
    draft.manifest.objects.push_back(std::move(entry));
  }
  for (const std::string& name : set_aside) {
    if (SizeOfFile(path_ / name)) draft.manifest.set_aside.push_back(name);
  }
}

bool TenantFolder::HasBothManifests() const {
  const int64_t size_bytes = std::ssize(EncodeManifest(saved_));
  return absl::c_all_of(ManifestFileNames(saved_generation_), [&](const std::string& name) {
    return SizeOfFile(path_ / name) == size_bytes;
  });
}

absl::Status TenantFolder::Publish(const Manifest& manifest) {
  const std::string text = EncodeManifest(manifest);
  const Path draft = path_ / DraftFileName(last_generation_);
  GW_RETURN_IF_ERROR(SyncFolder(path_));  // No manifest may outlast the names that it lists.
  for (const std::string& name : ManifestFileNames(last_generation_)) {
    GW_ASSIGN_OR_RETURN(File file, File::Create(draft));
    GW_RETURN_IF_ERROR(file.Write(text));
    GW_RETURN_IF_ERROR(file.Sync());
    is_in_doubt_ = true;
    GW_RETURN_IF_ERROR(RenameFile(draft, path_ / name));
    GW_RETURN_IF_ERROR(SyncFolder(path_));
    saved_ = manifest;
    saved_generation_ = last_generation_;
    is_in_doubt_ = false;
  }
  return absl::OkStatus();
}

std::vector<std::string> TenantFolder::Unlisted() const {
  if (!usable_.ok() || is_in_doubt_) return {};
  absl::flat_hash_set<std::string> listed(set_aside_.begin(), set_aside_.end());
  listed.insert(saved_.set_aside.begin(), saved_.set_aside.end());
  for (const ManifestEntry& entry : saved_.objects) listed.insert(entry.file.name);
  for (const std::string& name : ManifestFileNames(saved_generation_)) listed.insert(name);
  std::vector<std::string> names = ListFolder(path_).value_or(std::vector<std::string>());
  std::erase_if(names,
                [&](const auto& name) { return !GenerationOf(name) || listed.contains(name); });
  return names;
}

// What cannot be removed now is tried again after the next save.
void TenantFolder::RemoveUnlisted() {
  for (const std::string& name : Unlisted()) {
    std::error_code error;
    std::filesystem::remove(path_ / name, error);
    if (!error) continue;
    LogError(absl::StrCat("cannot remove ", (path_ / name).string(), ": ", error.message()));
  }
}

}  // namespace gradwire::server::state
