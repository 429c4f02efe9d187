#include "server/tenants.h"

namespace gradwire::server {

Backend& Tenants::Get(absl::string_view tenant) {
  const absl::MutexLock lock(&mutex_);
  auto found = backends_.find(tenant);
  if (found == backends_.end()) {
    auto backend =
        std::make_unique<Backend>(engine_, device_reason_, options_, std::string(tenant));
    found = backends_.emplace(tenant, std::move(backend)).first;
  }
  return *found->second;
}

std::vector<Backend*> Tenants::All() const {
  const absl::MutexLock lock(&mutex_);
  std::vector<Backend*> all;
  all.reserve(backends_.size());
  for (const auto& [tenant, backend] : backends_) all.push_back(backend.get());
  return all;
}

}  // namespace gradwire::server
