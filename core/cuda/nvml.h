#pragma once

#include <optional>

#include "core/cuda/context.h"

namespace gradwire::cuda {

// Asks NVIDIA's management library how busy a card is. Thread-safe.
class UtilizationProbe {
 public:
  // Where the library is missing or doesn't know the card, the probe reads nothing.
  explicit UtilizationProbe(const CardInfo& card);

  // The share of the library's last sample period, of up to a second, in which any kernel ran.
  std::optional<double> Read() const;

 private:
  // NVML's header is not part of every toolkit, so its nvmlUtilization_t is declared here.
  struct Percentages {
    unsigned int kernels = 0;
    unsigned int memory = 0;
  };

  int (*read_)(void* device, Percentages* percentages) = nullptr;
  void* device_ = nullptr;
};

}  // namespace gradwire::cuda
