#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "gradwire/handle.h"

namespace gradwire::client {

class Connection;

// What the copies of a Handle share. Thread-safe.
class Reference {
 public:
  // An object with a name is never released for lack of handles.
  static Handle To(Connection& connection, std::string id, bool named = false);

  // A handle to what a step has yet to make. `label` stands for it until Resolve.
  static Handle Ahead(Connection& connection, std::string label, bool named = false);

  static Reference& Of(const Handle& handle) { return *handle.reference_; }

  Reference(Connection& connection, std::string label, bool named);
  ~Reference();

  // Call it at most once.
  void Resolve(std::string id);

  const std::string& id() const { return resolved_ ? id_ : label_; }
  Connection& connection() const { return *connection_; }

 private:
  const std::shared_ptr<Connection> connection_;
  const std::string label_;
  const bool named_;
  std::string id_;
  std::atomic<bool> resolved_ = false;
};

inline Connection& ConnectionOf(const Handle& handle) { return Reference::Of(handle).connection(); }

}  // namespace gradwire::client
