#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace gradwire::cuda_sim {

// Readers see the old contents or the new, never a part. Returns whether it worked.
inline bool ReplaceFile(const std::string& path, absl::string_view contents) {
  const std::string draft = absl::StrCat(path, ".", gettid(), ".draft");
  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  std::error_code error;
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return true;
  std::filesystem::remove(draft, error);
  return false;
}

}  // namespace gradwire::cuda_sim
