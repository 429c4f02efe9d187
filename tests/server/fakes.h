#pragma once

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <atomic>
#include <limits>
#include <string>

#include "server/caller.h"
#include "server/streams.h"

namespace gradwire::server {

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// A client that goes away once the server has looked for it `patience` times.
class FakeCaller final : public Caller {
 public:
  explicit FakeCaller(int patience = std::numeric_limits<int>::max()) : patience_(patience) {}

  absl::Status CheckPresent() const override {
    return looks_++ < patience_ ? absl::OkStatus() : ClientHasGone();
  }
  absl::Status CheckWanted() const override { return CheckPresent(); }

  int looks() const { return looks_; }

 private:
  const int patience_;
  mutable std::atomic<int> looks_ = 0;
};

}  // namespace gradwire::server
