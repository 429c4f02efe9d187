#pragma once

#include <cuda.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace gradwire::cuda_sim {

// A bug that the simulator caught, or a call that it refuses. It is thrown from wherever it is
// noticed and becomes a status code at the API's edge.
class Fault : public std::runtime_error {
 public:
  template <typename... Pieces>
  explicit Fault(CUresult code, const Pieces&... message)
      : std::runtime_error(absl::StrCat(message...)), code_(code) {}

  CUresult code() const { return code_; }

 private:
  CUresult code_;
};

// Throws a Fault unless `condition` holds. The message is put together only then.
template <typename... Pieces>
void Require(bool condition, CUresult code, const Pieces&... message) {
  if (!condition) throw Fault(code, message...);
}

}  // namespace gradwire::cuda_sim
