#pragma once

#include <chrono>

namespace gradwire {

class Stopwatch {
 public:
  // Seconds since construction or the previous lap.
  double Lap() {
    const Clock::time_point previous = start_;
    start_ = Clock::now();
    return std::chrono::duration<double>(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace gradwire
