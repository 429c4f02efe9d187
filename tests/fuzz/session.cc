#include "tests/fuzz/session.h"

#include <cstdlib>
#include <iostream>

#include "core/cpu/cpu_device.h"
#include "server/calls.h"
#include "server/streams.h"

namespace gradwire::fuzz {
namespace {

constexpr int64_t kMemoryLimitBytes = 16 << 20;
constexpr std::chrono::milliseconds kPatience(500);

std::shared_ptr<Engine> NewEngine() {
  return std::make_shared<Engine>(
      OpenCpuDevice({.threads = 1, .memory_limit_bytes = kMemoryLimitBytes}));
}

}  // namespace

void Require(bool holds, absl::string_view claim) {
  if (holds) return;
  std::cerr << "FAILED: " << claim << '\n';
  std::abort();
}

v1::Tensor SampleTensor(v1::Dtype dtype, absl::Span<const int64_t> shape) {
  v1::Tensor tensor;
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  for (int64_t i = 0; i < count; ++i) {
    if (dtype == v1::DTYPE_BOOL) {
      tensor.add_bools(i % 2 == 0);
    } else if (dtype < v1::DTYPE_FLOAT16) {
      tensor.add_ints((i + 1) % 2);
    } else {
      tensor.add_doubles(static_cast<double>(i * 5 % 13 - 4) / 8);
    }
  }
  return tensor;
}

Session::Session() : backend_(NewEngine(), "", {}) {}

bool Session::Call(google::protobuf::Message& request, google::protobuf::Message& reply) {
  const server::HandleCounts before = backend_.handles.counts();
  const bool succeeded = Run([&](server::Backend& backend, const Caller& caller) {
    return server::RunCall(request, reply, backend, caller);
  });
  Require(succeeded || backend_.handles.counts() == before, "a refused call changes no handle");
  return succeeded;
}

bool Session::Run(absl::FunctionRef<absl::Status(server::Backend&, const Caller&)> handler) {
  deadline_ = std::chrono::steady_clock::now() + kPatience;
  const JobScope job = backend_.ChargeMemory();
  const absl::Status status = handler(backend_, *this);
  static const bool kIsVerbose = std::getenv("GRADWIRE_FUZZ_VERBOSE") != nullptr;
  if (kIsVerbose) std::cerr << "status: " << status << '\n';
  Require(status.ok() || ReasonOf(status) != Reason::kServerFault, status.message());
  return status.ok();
}

absl::Status Session::CheckPresent() const {
  return std::chrono::steady_clock::now() < deadline_ ? absl::OkStatus() : server::ClientHasGone();
}

}  // namespace gradwire::fuzz
