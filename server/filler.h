#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/device/device.h"
#include "core/engine/tensors.h"

namespace gradwire::server {

// Checks a run of bytes against its tensors, and writes it to the device if told to store it.
class Filler {
 public:
  // The tensors have no buffers yet.
  Filler(std::vector<DeviceTensor> tensors, Device& device, CallStats& stats);

  // Takes all the memory at once, so that an upload that cannot fit fails before it is sent.
  absl::Status StartStoring();
  absl::Status Add(absl::string_view chunk);
  absl::Status CheckFull() const;

  bool is_full() const { return next_ == tensors_.size(); }
  bool storing() const { return storing_; }
  const std::vector<DeviceTensor>& tensors() const { return tensors_; }

 private:
  void SkipFullTensors();
  absl::Status CheckBools(absl::string_view bytes) const;

  std::vector<DeviceTensor> tensors_;
  Device& device_;
  CallStats& stats_;
  bool storing_ = false;
  std::vector<std::shared_ptr<Buffer>> buffers_;
  size_t next_ = 0;     // The first tensor that is not full.
  int64_t offset_ = 0;  // The bytes that it has.
};

}  // namespace gradwire::server
