#include "server/certificates.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/log.h"

namespace gradwire::server {
namespace {

enum PemFile { kCertificateFile, kKeyFile, kAuthorityFile };

absl::Status CannotUsePem(const std::string& path, int file, absl::string_view cause) {
  constexpr std::array kRoles = {"a PEM certificate",
                                 "the certificate's PEM key, without a password",
                                 "the clients' PEM authority"};
  return absl::InvalidArgumentError(
      absl::StrCat("cannot use ", Quote(path), " as ", kRoles[file], ": ", cause));
}

std::vector<std::string> FirstPaths(const TlsOptions& files, int count) {
  std::vector<std::string> paths = {files.certificate, files.key, files.client_authority};
  paths.resize(count);
  return paths;
}

}  // namespace

Certificates::Copy::Copy() : descriptor_(memfd_create("pem", MFD_CLOEXEC)) {}
Certificates::Copy::~Copy() { close(descriptor_); }

std::string Certificates::Copy::path() const { return absl::StrCat("/proc/self/fd/", descriptor_); }

bool Certificates::Copy::Write(const std::string& text) const {
  return write(descriptor_, text.data(), text.size()) == std::ssize(text);
}

bool Certificates::Copy::Become(const Copy& other) const {
  return dup2(other.descriptor_, descriptor_) == descriptor_;
}

Certificates::Certificates(const TlsOptions& files)
    : count_(files.client_authority.empty() ? 2 : 3), files_(FirstPaths(files, count_)) {}

absl::StatusOr<std::unique_ptr<Certificates>> Certificates::Open(const TlsOptions& files) {
  std::unique_ptr<Certificates> certificates(new Certificates(files));
  GW_RETURN_IF_ERROR(certificates->Adopt());
  return certificates;
}

void Certificates::Reload() {
  if (!files_.Poll()) return;
  const absl::Status status = Adopt();
  if (status.ok()) return LogInfo("new TLS files are in force");
  LogError(absl::StrCat(status.message(), "; the earlier TLS files stay in force"));
}

TlsOptions Certificates::PathsOf(const Copies& copies) const {
  return {copies[kCertificateFile].path(), copies[kKeyFile].path(),
          count_ > kAuthorityFile ? copies[kAuthorityFile].path() : ""};
}

absl::Status Certificates::Adopt() {
  const Copies fresh;
  for (int file = 0; file < count_; ++file) {
    const absl::StatusOr<std::string>& text = files_.text(file);
    if (!text.ok()) return CannotUsePem(files_.path(file), file, text.status().message());
    if (text->empty()) return CannotUsePem(files_.path(file), file, "it is empty");
    if (!fresh[file].Write(*text))
      return CannotUsePem(files_.path(file), file, std::strerror(errno));
  }
  GW_RETURN_IF_ERROR(Check(fresh));
  for (int file = 0; file < count_; ++file) {
    if (!copies_[file].Become(fresh[file]))
      return CannotUsePem(files_.path(file), file, std::strerror(errno));
  }
  return absl::OkStatus();
}

absl::Status Certificates::Check(const Copies& copies) const {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free);
  if (context == nullptr) return absl::InternalError("cannot start OpenSSL");
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  const auto check = [&](int result, int file) {
    if (result == 1) return absl::OkStatus();
    const auto error = ERR_get_error();
    ERR_clear_error();
    const char* cause = ERR_GET_LIB(error) == ERR_LIB_SYS ? std::strerror(ERR_GET_REASON(error))
                                                          : ERR_reason_error_string(error);
    return CannotUsePem(files_.path(file), file, absl::NullSafeStringView(cause));
  };
  const TlsOptions paths = PathsOf(copies);
  GW_RETURN_IF_ERROR(
      check(SSL_CTX_use_certificate_chain_file(context.get(), paths.certificate.c_str()),
            kCertificateFile));
  GW_RETURN_IF_ERROR(check(
      SSL_CTX_use_PrivateKey_file(context.get(), paths.key.c_str(), SSL_FILETYPE_PEM), kKeyFile));
  GW_RETURN_IF_ERROR(check(SSL_CTX_check_private_key(context.get()), kKeyFile));
  if (paths.client_authority.empty()) return absl::OkStatus();
  return check(
      SSL_CTX_load_verify_locations(context.get(), paths.client_authority.c_str(), nullptr),
      kAuthorityFile);
}

}  // namespace gradwire::server
