#include "server/state/saved_state.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/notification.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/engine/errors.h"
#include "server/calls.h"
#include "server/log.h"
#include "server/state/tenant_folder.h"
#include "server/tenants.h"

namespace gradwire::server {
namespace state {
namespace {

constexpr absl::string_view kNoTenantFolder = "default";
constexpr absl::string_view kTenantPrefix = "tenant-";

// Capitals are escaped too, for file systems that ignore case.
std::string FolderOfTenant(absl::string_view tenant) {
  if (tenant.empty()) return std::string(kNoTenantFolder);
  std::string name(kTenantPrefix);
  for (const char letter : tenant) {
    if (absl::ascii_islower(letter) || absl::ascii_isdigit(letter) || letter == '-' ||
        letter == '_') {
      name.push_back(letter);
    } else {
      absl::StrAppend(&name, "%", absl::BytesToHexString({&letter, 1}));
    }
  }
  return name;
}

// Nothing for a name that FolderOfTenant never gives.
std::optional<std::string> TenantOfFolder(absl::string_view name) {
  std::string tenant;
  absl::string_view rest = name == kNoTenantFolder ? "" : absl::StripPrefix(name, kTenantPrefix);
  while (!rest.empty()) {
    const bool is_escape = rest.front() == '%' && rest.size() >= 3;
    tenant += is_escape ? absl::HexStringToBytes(rest.substr(1, 2)) : std::string(1, rest.front());
    rest.remove_prefix(is_escape ? 3 : 1);
  }
  return FolderOfTenant(tenant) == name ? std::optional(tenant) : std::nullopt;
}

absl::Status CannotUse(const Path& folder, const absl::Status& cause) {
  return {cause.code(),
          absl::StrCat("cannot use the state folder ", folder.string(), ": ", cause.message())};
}

class SaveMetrics {
 public:
  void Record(bool succeeded, double seconds) {
    (succeeded ? successes_ : failures_).Increment();
    durations_.Observe(seconds);
    if (succeeded) last_time_.SetToCurrentTime();
  }

  std::string Page(int64_t damaged_count) const {
    damaged_.Set(static_cast<double>(damaged_count));
    return prometheus::TextSerializer().Serialize(registry_.Collect());
  }

 private:
  prometheus::Gauge& AddGauge(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry_).Add({});
  }

  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& saves_ = prometheus::BuildCounter()
                                                        .Name("gradwire_saves_total")
                                                        .Help("Finished saves of the state.")
                                                        .Register(registry_);
  prometheus::Counter& successes_ = saves_.Add({{"outcome", "ok"}});
  prometheus::Counter& failures_ = saves_.Add({{"outcome", "failed"}});
  prometheus::Histogram& durations_ =
      prometheus::BuildHistogram()
          .Name("gradwire_save_duration_seconds")
          .Help("Time that a save took.")
          .Register(registry_)
          .Add({}, prometheus::Histogram::BucketBoundaries{0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100,
                                                           300});
  prometheus::Gauge& last_time_ = AddGauge("gradwire_last_save_timestamp_seconds",
                                           "When a save last succeeded. 0 before the first.");
  prometheus::Gauge& damaged_ = AddGauge(
      "gradwire_damaged_objects", "Saved objects that were not loaded, and damaged files kept.");
};

class FolderState final : public SavedState {
 public:
  FolderState(const StateOptions& options, std::optional<File> lock)
      : root_(options.folder),
        interval_(absl::Seconds(options.save_interval_seconds)),
        lock_(std::move(lock)) {}

  ~FolderState() override {
    stopping_.Notify();
    if (timer_.joinable()) timer_.join();
  }

  absl::Status Start(Tenants& tenants) override {
    tenants_ = &tenants;
    if (!enabled()) return absl::OkStatus();
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(root_);
    if (!names.ok()) return CannotUse(root_, names.status());
    std::vector<TenantFolder*> loaded;
    for (const std::string& name : *names) {
      const std::optional<std::string> tenant = TenantOfFolder(name);
      if (!tenant) continue;
      Backend& backend = tenants.Get(*tenant);
      const auto charged = backend.ChargeMemory();
      const absl::Status status = loaded.emplace_back(&FolderOf(backend))->Load();
      if (!status.ok()) return CannotUse(root_ / name, status);
      LogInfo(absl::StrCat("loaded ", backend.handles.AllNamed().objects.size(),
                           " named objects from ", (root_ / name).string()));
    }
    // Only now, so that a folder that is refused stays just as it was.
    for (TenantFolder* folder : loaded) folder->Tidy();
    if (interval_ == absl::ZeroDuration()) return absl::OkStatus();
    timer_ = std::thread([this] {
      while (!stopping_.WaitForNotificationWithTimeout(interval_)) SaveAll().IgnoreError();
    });
    return absl::OkStatus();
  }

  absl::StatusOr<SaveReport> Save(Backend& backend) override {
    Stopwatch stopwatch;
    absl::StatusOr<SaveReport> report = SaveTenant(backend);
    metrics_.Record(report.ok(), stopwatch.Lap());
    return report;
  }

  absl::Status SaveAll() override {
    absl::Status all;
    if (!enabled()) return all;
    Stopwatch stopwatch;
    for (Backend* backend : tenants_->All()) all.Update(SaveTenant(*backend).status());
    metrics_.Record(all.ok(), stopwatch.Lap());
    return all;
  }

  std::string MetricsPage() const override {
    const absl::MutexLock lock(&mutex_);
    int64_t damaged_count = 0;
    for (const auto& [tenant, folder] : folders_) damaged_count += folder.damaged_count();
    return metrics_.Page(damaged_count);
  }

 private:
  bool enabled() const { return lock_.has_value(); }

  TenantFolder& FolderOf(Backend& backend) {
    const absl::MutexLock lock(&mutex_);
    return folders_.try_emplace(backend.tenant, root_ / FolderOfTenant(backend.tenant), backend)
        .first->second;
  }

  absl::StatusOr<SaveReport> SaveTenant(Backend& backend) {
    SaveReport report;
    const absl::Status status = CatchExceptions([&]() -> absl::Status {
      if (!lock_->IsInPlace()) {
        return Failure(Reason::kServerFault, "the state folder or its lock has been removed");
      }
      GW_ASSIGN_OR_RETURN(report, FolderOf(backend).Save());
      return absl::OkStatus();
    });
    if (status.ok()) return report;
    LogError(absl::StrCat("saving to ", (root_ / FolderOfTenant(backend.tenant)).string(),
                          " failed: ", status.message()));
    return Failure(ReasonOf(status), "the save failed: ", status.message());
  }

  const Path root_;
  const absl::Duration interval_;
  const std::optional<File> lock_;  // Nothing where saving is off.
  Tenants* tenants_ = nullptr;
  SaveMetrics metrics_;
  mutable absl::Mutex mutex_;
  std::map<std::string, TenantFolder> folders_ ABSL_GUARDED_BY(mutex_);
  absl::Notification stopping_;
  std::thread timer_;
};

}  // namespace
}  // namespace state

absl::StatusOr<std::unique_ptr<SavedState>> SavedState::Open(const StateOptions& options) {
  if (options.folder.empty()) return std::make_unique<state::FolderState>(options, std::nullopt);
  const state::Path root = options.folder;
  if (const absl::Status made = state::MakeFolder(root); !made.ok()) {
    return state::CannotUse(root, made);
  }
  absl::StatusOr<state::File> lock = state::File::Lock(root / "lock");
  if (!lock.ok()) return state::CannotUse(root, lock.status());
  return std::make_unique<state::FolderState>(options, *std::move(lock));
}

}  // namespace gradwire::server
