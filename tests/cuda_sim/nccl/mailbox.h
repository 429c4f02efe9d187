#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/cuda_sim/fault.h"
#include "tests/cuda_sim/files.h"

namespace gradwire::cuda_sim {

// How simulated ranks, which are processes, pass bytes: as files in one folder.
class Mailbox {
 public:
  Mailbox(std::filesystem::path folder, int rank, int size)
      : folder_(std::move(folder)), rank_(rank), size_(size) {}

  // The last rank to leave removes the folder.
  void Close() const {
    std::error_code ignored;
    for (const int64_t round : {round_ - 1, round_})
      std::filesystem::remove(PathOf(round, rank_), ignored);
    std::filesystem::remove(folder_, ignored);
  }

  // Every rank's letter of this round, once all have posted theirs. Call it until then.
  std::optional<std::vector<std::string>> Swap(const std::string& letter) {
    if (!std::exchange(has_posted_, true)) {
      std::filesystem::create_directories(folder_);
      Require(ReplaceFile(PathOf(round_, rank_), letter), CUDA_ERROR_LAUNCH_FAILED,
              "cannot write to ", folder_.string());
    }
    std::vector<std::string> letters;
    for (int rank = 0; rank < size_; ++rank) {
      const std::ifstream file(PathOf(round_, rank), std::ios::binary);
      if (!file) return std::nullopt;
      std::ostringstream bytes;
      bytes << file.rdbuf();
      letters.push_back(std::move(bytes).str());
    }
    // All have posted again, so all have read the round before.
    std::filesystem::remove(PathOf(round_ - 1, rank_));
    ++round_;
    has_posted_ = false;
    return letters;
  }

 private:
  std::string PathOf(int64_t round, int rank) const {
    return folder_ / absl::StrCat(round, ".", rank);
  }

  std::filesystem::path folder_;
  int rank_;
  int size_;
  int64_t round_ = 0;
  bool has_posted_ = false;
};

}  // namespace gradwire::cuda_sim
