#include <gtest/gtest.h>
#include <httplib.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/server.h"

namespace gradwire::server {
namespace {

class RunningServerTest : public testing::Test {
 protected:
  ServerOptions options_ = {.listen = {"127.0.0.1", 0},
                            .metrics_listen = Address{"127.0.0.1", 0},
                            .device = {.name = {.kind = DeviceName::Kind::kCpu}}};
  const std::unique_ptr<Server> server_ = Server::Start(options_).value();
  httplib::Client http_{"127.0.0.1", server_->metrics_address()->port};
};

TEST_F(RunningServerTest, OtherPathsAreNotFoundAndLeaveTheServerRunning) {
  const httplib::Result missing = http_.Get("/favicon.ico");
  const httplib::Result page = http_.Get("/metrics");
  ASSERT_TRUE(missing && page);
  EXPECT_EQ(missing->status, 404);
  EXPECT_EQ(page->status, 200);
}

TEST_F(RunningServerTest, EveryMetricHasOurPrefix) {
  const httplib::Result page = http_.Get("/metrics");
  ASSERT_TRUE(page && !page->body.empty());
  for (const absl::string_view line : absl::StrSplit(page->body, '\n', absl::SkipEmpty())) {
    EXPECT_TRUE(absl::StartsWith(line, "#") || absl::StartsWith(line, "gradwire_")) << line;
  }
}

TEST_F(RunningServerTest, NeitherPortCanBeShared) {
  options_.listen = server_->address();
  EXPECT_TRUE(absl::StrContains(Server::Start(options_).status().message(), "listen for gRPC"));
  options_.metrics_listen = *server_->metrics_address();
  EXPECT_TRUE(absl::StrContains(Server::Start(options_).status().message(), "listen for metrics"));
}

}  // namespace
}  // namespace gradwire::server
