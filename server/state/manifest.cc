#include "server/state/manifest.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "server/state/tensor_file.h"

namespace gradwire::server::state {
namespace {

constexpr std::array<const char*, 4> kStoredKinds = {"parameters", "graph", "gradients",
                                                     "optimizer"};
constexpr size_t kGenerationDigits = 12;

std::string NameInGeneration(int64_t generation, absl::string_view rest) {
  return absl::StrCat(absl::Dec(generation, absl::kZeroPad12), "-", rest);
}

// The checksum is of all that follows this line.
std::string FirstLineFor(absl::string_view rest) {
  Checksum checksum;
  checksum.Add(rest);
  return absl::StrCat(R"({"format": )", kFormatVersion, R"(, "xxh128": ")", checksum.Finish(),
                      R"(", "state":)", "\n");
}

absl::StatusOr<ManifestEntry> DecodeEntry(const Json& encoded) {
  const auto* kind = absl::c_find(kStoredKinds, encoded.at("kind").get<std::string>());
  ManifestEntry entry = {
      .kind = static_cast<Kind>(kind - kStoredKinds.begin()),
      .name = encoded.value("name", ""),
      .set = encoded.value("set", int64_t{0}),
      .file = {encoded.at("file").get<std::string>(), encoded.at("size_bytes").get<int64_t>(),
               encoded.at("xxh128").get<std::string>()},
      .parameters_checksum = encoded.value("parameters_xxh128", "")};
  if (kind == kStoredKinds.end()) return Damaged("it lists an object of an unknown kind");
  if (!GenerationOf(entry.file.name)) return Damaged("it lists the file ", Quote(entry.file.name));
  return entry;
}

absl::StatusOr<Manifest> DecodeState(const Json& state) {
  Manifest manifest = {.set_aside = state.at("set_aside").get<std::vector<std::string>>()};
  for (const Json& encoded : state.at("objects")) {
    GW_ASSIGN_OR_RETURN(manifest.objects.emplace_back(), DecodeEntry(encoded));
  }
  for (const std::string& name : manifest.set_aside) {
    if (!GenerationOf(name)) return Damaged("it lists the file ", Quote(name));
  }
  return manifest;
}

}  // namespace

std::string EncodeManifest(const Manifest& manifest) {
  Json state;
  state["set_aside"] = manifest.set_aside;
  Json& objects = state["objects"] = Json::array();
  for (const ManifestEntry& entry : manifest.objects) {
    Json& encoded = objects.emplace_back();
    encoded["kind"] = kStoredKinds[static_cast<int>(entry.kind)];
    encoded["file"] = entry.file.name;
    encoded["size_bytes"] = entry.file.size_bytes;
    encoded["xxh128"] = entry.file.checksum;
    if (!entry.name.empty()) encoded["name"] = entry.name;
    if (entry.kind != Kind::kGraph) encoded["set"] = entry.set;
    if (entry.kind == Kind::kOptimizer) encoded["parameters_xxh128"] = entry.parameters_checksum;
  }
  const std::string rest = state.dump(/*indent=*/1) + "}\n";
  return FirstLineFor(rest) + rest;
}

absl::StatusOr<Manifest> DecodeManifest(absl::string_view text) {
  try {
    const Json whole = Json::parse(text.begin(), text.end());
    if (const auto format = whole.at("format").get<int64_t>(); format > kFormatVersion) {
      return absl::UnimplementedError(absl::StrCat("it is in format ", format,
                                                   ", and this server reads up to format ",
                                                   kFormatVersion, ": run a newer server"));
    }
    if (!absl::StartsWith(text, FirstLineFor(text.substr(text.find('\n') + 1)))) {
      return Damaged("its checksum is wrong");
    }
    return DecodeState(whole.at("state"));
  } catch (const Json::exception&) {
    return Damaged("it is not the JSON of a manifest");
  }
}

std::string ObjectFileName(int64_t generation, int index, Kind kind) {
  return NameInGeneration(
      generation, absl::StrCat(kStoredKinds[static_cast<int>(kind)], "-", index, ".safetensors"));
}

std::array<std::string, 2> ManifestFileNames(int64_t generation) {
  return {NameInGeneration(generation, "manifest-a.json"),
          NameInGeneration(generation, "manifest-b.json")};
}

std::string DraftFileName(int64_t generation) { return NameInGeneration(generation, "draft.json"); }

std::optional<int64_t> GenerationOf(absl::string_view file_name) {
  const absl::string_view digits = file_name.substr(0, kGenerationDigits);
  int64_t generation = 0;
  if (!absl::c_all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &generation)) {
    return std::nullopt;
  }
  bool is_ours = file_name == DraftFileName(generation) ||
                 absl::c_linear_search(ManifestFileNames(generation), file_name);
  const absl::string_view last = file_name.substr(file_name.rfind('-') + 1);
  if (int index = 0; absl::SimpleAtoi(last.substr(0, last.find('.')), &index)) {
    for (size_t kind = 0; kind < kStoredKinds.size(); ++kind) {
      is_ours |= file_name == ObjectFileName(generation, index, static_cast<Kind>(kind));
    }
  }
  return is_ours ? std::optional(generation) : std::nullopt;
}

}  // namespace gradwire::server::state
