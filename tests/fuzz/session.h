#pragma once

#include <google/protobuf/message.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "gradwire/v1/tensor.pb.h"
#include "server/backend.h"
#include "server/caller.h"

namespace gradwire::fuzz {

// Ends the process, which libFuzzer takes for a finding.
void Require(bool holds, absl::string_view claim);

// Of small, different numbers. Those of an integer type are 0 and 1.
v1::Tensor SampleTensor(v1::Dtype dtype, absl::Span<const int64_t> shape);

// One client of a new, small server, without the network. Its deadline is short, so an input that
// takes long has found work that cannot be cancelled.
class Session final : private server::Caller {
 public:
  Session();

  // A refusal is fine, but not a fault of the server, nor a refusal that leaves a handle behind.
  bool Call(google::protobuf::Message& request, google::protobuf::Message& reply);
  // For streams and batches, which may be half done.
  bool Run(absl::FunctionRef<absl::Status(server::Backend&, const Caller&)> handler);

 private:
  absl::Status CheckPresent() const override;
  absl::Status CheckWanted() const override { return CheckPresent(); }

  server::Backend backend_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace gradwire::fuzz
