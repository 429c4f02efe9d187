#include "server/flags.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <vector>

namespace gradwire::server {
namespace {

std::variant<ServerOptions, ExitCode> Parse(std::vector<const char*> arguments) {
  arguments.insert(arguments.begin(), "gradwire-server");
  return ParseFlags(Count(arguments), arguments.data());
}

TEST(FlagsTest, DefaultsStayOnLoopback) {
  const auto options = std::get<ServerOptions>(Parse({}));
  EXPECT_EQ(options.listen.ToString(), "127.0.0.1:50051");
  EXPECT_EQ(options.metrics_listen->ToString(), "127.0.0.1:9464");
  EXPECT_EQ(options.device.name.kind, DeviceName::Kind::kAuto);
}

TEST(FlagsTest, EachFlagIsRead) {
  const auto options = std::get<ServerOptions>(
      Parse({"--listen", "[::1]:0", "--metrics-listen=off", "--device", "cuda:3", "--threads", "2",
             "--memory-limit", "3GiB", "--idle-timeout", "0.5"}));
  EXPECT_EQ(options.listen.host, "[::1]");
  EXPECT_FALSE(options.metrics_listen.has_value());
  EXPECT_EQ(options.device.name.ordinal, 3);
  EXPECT_EQ(options.device.threads, 2);
  EXPECT_EQ(options.device.memory_limit_bytes, int64_t{3} << 30);
  EXPECT_EQ(options.tenants.handles.idle_timeout, std::chrono::milliseconds(500));
}

TEST(FlagsTest, VariableAppliesUnlessTheFlagIsGiven) {
  setenv("GRADWIRE_METRICS_LISTEN", "localhost:1", /*overwrite=*/1);
  EXPECT_EQ(std::get<ServerOptions>(Parse({})).metrics_listen->port, 1);
  EXPECT_EQ(std::get<ServerOptions>(Parse({"--metrics-listen=localhost:2"})).metrics_listen->port,
            2);
  unsetenv("GRADWIRE_METRICS_LISTEN");
}

TEST(FlagsTest, BeyondLoopbackNeedsTlsAndAuthenticationOrConsent) {
  const auto starts = [](const char* listen, std::vector<const char*> flags) {
    flags.insert(flags.end(), {"--listen", listen});
    return std::holds_alternative<ServerOptions>(Parse(flags));
  };
  for (const char* local : {"127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "localhost:1"}) {
    EXPECT_TRUE(starts(local, {})) << local;
  }
  for (const char* open : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example.com:1"}) {
    EXPECT_FALSE(starts(open, {})) << open;
    EXPECT_FALSE(starts(open, {"--token-file=t"})) << open;
    EXPECT_FALSE(starts(open, {"--tls-cert=c", "--tls-key=k"})) << open;
    EXPECT_FALSE(starts(open, {"--allow-insecure=false"})) << open;
    EXPECT_TRUE(starts(open, {"--tls-cert=c", "--tls-key=k", "--token-file=t"})) << open;
    EXPECT_TRUE(starts(open, {"--tls-cert=c", "--tls-key=k", "--tls-client-ca=a"})) << open;
    EXPECT_TRUE(starts(open, {"--allow-insecure"})) << open;
  }
}

TEST(FlagsTest, MistakesExitWithTwo) {
  for (const char* mistake :
       {"--listen=50051", "--listen=localhost:65536", "--listen=::1:80", "--metrics-listen=a:1,b:2",
        "--device=gpu", "--device=cuda:-1", "--threads=-1", "--memory-limit=lots",
        "--memory-limit=-1", "--memory-limit=1.5GiB", "--idle-timeout=0", "--idle-timeout=nan",
        "--tls-cert=c", "--tls-key=k", "--tls-client-ca=a", "--max-calls=0", "--unknown"}) {
    const auto parsed = Parse({mistake});
    ASSERT_TRUE(std::holds_alternative<ExitCode>(parsed)) << mistake;
    EXPECT_EQ(std::get<ExitCode>(parsed).value, 2) << mistake;
  }
}

}  // namespace
}  // namespace gradwire::server
