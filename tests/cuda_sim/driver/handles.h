#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "tests/cuda_sim/fault.h"

namespace gradwire::cuda_sim {

// Objects behind opaque handles. No handle is used twice, so a stale one is always noticed.
template <typename Handle, typename Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle Add(Object object) {
    last_ += kStep;
    const auto handle = reinterpret_cast<Handle>(last_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& Get(Handle handle) {
    const auto found = objects_.find(handle);
    Require(found != objects_.end(), CUDA_ERROR_INVALID_HANDLE, "the ", kind_,
            handle == nullptr ? " is null" : " was destroyed or never existed");
    return found->second;
  }

  Object Remove(Handle handle) {
    Object object = std::move(Get(handle));
    objects_.erase(handle);
    return object;
  }

  std::map<Handle, Object>& all() { return objects_; }

 private:
  static constexpr uintptr_t kStep = 16;  // Steps over CU_STREAM_LEGACY and its like.

  const char* kind_;
  uintptr_t last_ = 0;
  std::map<Handle, Object> objects_;
};

}  // namespace gradwire::cuda_sim
