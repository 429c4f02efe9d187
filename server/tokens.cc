#include "server/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <map>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/language/utf8.h"
#include "server/log.h"

namespace gradwire::server {
namespace {

constexpr size_t kMaxTenantBytes = 256;
constexpr size_t kMaxTokenBytes = 4096;  // gRPC takes 8 KiB of metadata.

std::array<unsigned char, SHA256_DIGEST_LENGTH> DigestOf(absl::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return digest;
}

// Empty for a good line.
std::string MistakeIn(const std::vector<absl::string_view>& words) {
  if (words.size() != 2) {
    return absl::StrCat("expected a tenant and a token, found ", words.size(),
                        words.size() == 1 ? " word" : " words");
  }
  if (words[0].size() > kMaxTenantBytes || !language::IsUtf8(words[0]) ||
      absl::c_any_of(words[0], absl::ascii_iscntrl)) {
    return absl::StrCat("a tenant's name is printable UTF-8 of at most ", kMaxTenantBytes,
                        " bytes");
  }
  if (words[1].size() > kMaxTokenBytes || !absl::c_all_of(words[1], absl::ascii_isgraph)) {
    return absl::StrCat("a token is printable ASCII of at most ", kMaxTokenBytes, " bytes");
  }
  return "";
}

}  // namespace

absl::StatusOr<TokenList> TokenList::Parse(absl::string_view text) {
  if (absl::StrContains(text, '\0')) {
    return absl::InvalidArgumentError("it is UTF-16 or not text: save it as UTF-8");
  }
  // Files that were joined have a byte-order mark each.
  const std::string lines =
      absl::StrReplaceAll(text, {{"\xEF\xBB\xBF", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  TokenList list;
  std::map<absl::string_view, absl::string_view> tenants;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    words.erase(absl::c_find_if(words, [](absl::string_view word) { return word[0] == '#'; }),
                words.end());
    if (words.empty()) continue;
    std::string mistake = MistakeIn(words);
    if (mistake.empty() && tenants.try_emplace(words[1], words[0]).first->second != words[0]) {
      mistake = "another tenant has the same token";
    }
    if (!mistake.empty())
      return absl::InvalidArgumentError(absl::StrCat("line ", number, ": ", mistake));
    list.entries_.push_back({DigestOf(words[1]), std::string(words[0])});
  }
  const auto digest = DigestOf(absl::StrJoin(tenants, "\n", absl::PairFormatter(" ")));
  list.peer_secret_ = absl::BytesToHexString(std::string(digest.begin(), digest.end()));
  return list;
}

bool TokenList::IsPeerSecret(absl::string_view text) const {
  return text.size() == peer_secret_.size() &&
         CRYPTO_memcmp(text.data(), peer_secret_.data(), text.size()) == 0;
}

std::optional<std::string> TokenList::TenantOf(absl::string_view token) const {
  const auto digest = DigestOf(token);
  size_t found = entries_.size();
  for (size_t i = 0; i < entries_.size(); ++i) {
    const bool matches =
        CRYPTO_memcmp(digest.data(), entries_[i].digest.data(), digest.size()) == 0;
    found = matches ? i : found;
  }
  return found < entries_.size() ? std::optional(entries_[found].tenant) : std::nullopt;
}

absl::StatusOr<std::unique_ptr<TokenFile>> TokenFile::Open(std::string path) {
  std::unique_ptr<TokenFile> file(new TokenFile(std::move(path)));
  GW_RETURN_IF_ERROR(file->Adopt());
  return file;
}

std::shared_ptr<const TokenList> TokenFile::list() const {
  const absl::MutexLock lock(&mutex_);
  return list_;
}

void TokenFile::Reload() {
  if (!file_.Poll()) return;
  if (const absl::Status status = Adopt(); !status.ok()) {
    LogError(absl::StrCat(status.message(), "; the earlier tokens stay in force"));
  }
}

absl::Status TokenFile::Adopt() {
  const absl::StatusOr<std::string>& text = file_.text(0);
  absl::StatusOr<TokenList> list = text.ok() ? TokenList::Parse(*text) : text.status();
  if (!list.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot use the token file ", Quote(file_.path(0)), ": ", list.status().message()));
  }
  LogInfo(absl::StrCat("the token file has ", list->size(), " token(s)"));
  const absl::MutexLock lock(&mutex_);
  list_ = std::make_shared<const TokenList>(*std::move(list));
  return absl::OkStatus();
}

}  // namespace gradwire::server
