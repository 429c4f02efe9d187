#include "client/cpp/reference.h"

#include <utility>

#include "client/cpp/connection.h"
#include "gradwire/v1/state.pb.h"

namespace gradwire::client {

Handle Reference::To(Connection& connection, std::string id, bool named) {
  Handle handle = Ahead(connection, "", named);
  Of(handle).Resolve(std::move(id));
  return handle;
}

Handle Reference::Ahead(Connection& connection, std::string label, bool named) {
  return Handle(std::make_shared<Reference>(connection, std::move(label), named));
}

Reference::Reference(Connection& connection, std::string label, bool named)
    : connection_(connection.shared_from_this()), label_(std::move(label)), named_(named) {}

Reference::~Reference() {
  if (resolved_ && !named_) connection_->Drop(id_);
}

void Reference::Resolve(std::string id) {
  id_ = std::move(id);
  if (!named_) connection_->Retain(id_);
  resolved_ = true;
}

const std::string& Handle::id() const { return reference_->id(); }

absl::Status Handle::Release() const { return reference_->connection().ReleaseNow(id()); }

absl::Status Handle::Save() const {
  v1::SaveRequest request;
  request.set_handle(id());
  return reference_->connection().Call<v1::SaveResponse>(std::move(request)).status();
}

}  // namespace gradwire::client
