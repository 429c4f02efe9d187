// The input is a file, for every reader: of tensors, of text, of tokens and of saved state.
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "client/formats/tensor_file.h"
#include "client/formats/text.h"
#include "server/state/objects.h"
#include "server/tokens.h"
#include "tests/fuzz/session.h"

namespace gradwire::fuzz {
namespace {

namespace state = server::state;
using client::FileFormat;

void ReadTensors(const std::string& bytes, FileFormat expected) {
  auto file = client::ReadTensorFile(bytes, expected);
  if (!file.ok()) return;
  if (file->tensors.size() == 1 && file->tensors[0].first.empty()) file->tensors[0].first = "lone";
  std::string written;
  const auto append = [&](absl::string_view more) {
    written.append(more.data(), more.size());
    return absl::OkStatus();
  };
  if (!client::WriteTensorFile(file->tensors, FileFormat::kSafetensors, append).ok()) return;
  const auto again = client::ReadTensorFile(written, FileFormat::kSafetensors);
  Require(again.ok() && again->tensors.size() == file->tensors.size(), "a written file is read");
}

std::string ChecksumOf(absl::string_view bytes) {
  state::Checksum checksum;
  checksum.Add(bytes);
  return checksum.Finish();
}

// With a right checksum, or else no input would get further.
absl::Status ReadSaved(const std::string& bytes, state::Kind kind, Engine& engine,
                       state::Loaded& loaded) {
  const int file = memfd_create("object", 0);
  const absl::Cleanup close_file = [&] { close(file); };
  Require(write(file, bytes.data(), bytes.size()) == std::ssize(bytes), "the file is written");
  const state::ManifestEntry entry = {
      .kind = kind,
      .name = "x",
      .file = {absl::StrCat(file), std::ssize(bytes), ChecksumOf(bytes)}};
  return state::ReadObject("/proc/self/fd", entry, engine, loaded).status();
}

std::string SavedParameters() {
  const state::Path folder = "tests/data/state/format-1/default";
  const auto names = state::ListFolder(folder);
  Require(names.ok(), "the fuzzer runs from the project's root");
  std::ostringstream bytes;
  for (const std::string& name : *names) {
    if (absl::EndsWith(name, "parameters-0.safetensors"))
      bytes << std::ifstream(folder / name).rdbuf();
  }
  return bytes.str();
}

void ReadAsSavedState(const std::string& bytes) {
  const std::string header =
      absl::StrCat(R"({"format": 1, "xxh128": ")", ChecksumOf(bytes), R"(", "state":)", "\n");
  state::DecodeManifest(bytes).IgnoreError();
  state::DecodeManifest(header + bytes).IgnoreError();
  if (!absl::StrContains(bytes, "\"gradwire\"")) return;

  Session().Run([&](server::Backend& backend, const server::Caller&) {
    using enum state::Kind;
    static const std::string kParametersFile = SavedParameters();
    for (const state::Kind kind : {kParameters, kGraph, kGradients, kOptimizer}) {
      state::Loaded loaded;
      if (kind == kGradients || kind == kOptimizer) {
        Require(ReadSaved(kParametersFile, kParameters, *backend.engine, loaded).ok(), "it loads");
      }
      ReadSaved(bytes, kind, *backend.engine, loaded).IgnoreError();
    }
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace gradwire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace client = gradwire::client;
  const std::string bytes(data, data + size);
  gradwire::fuzz::ReadTensors(bytes, client::FileFormat::kSafetensors);
  gradwire::fuzz::ReadTensors(bytes, client::FileFormat::kJson);
  const auto text = client::DecodeText(bytes);
  gradwire::fuzz::Require(!text.ok() || client::IsUtf8(*text), "decoded text is UTF-8");
  gradwire::server::TokenList::Parse(bytes).IgnoreError();
  gradwire::fuzz::ReadAsSavedState(bytes);
  return 0;
}
