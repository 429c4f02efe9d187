#include "core/cpu/gloo_communicator.h"

#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <bit>
#include <map>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/base/status.h"

namespace gradwire::cpu {
namespace {

// Never 0, which to Gloo is no limit.
std::chrono::milliseconds TimeUntil(absl::Time deadline) {
  return absl::ToChronoMilliseconds(std::max(deadline - absl::Now(), absl::Milliseconds(1)));
}

absl::Status CatchGloo(absl::FunctionRef<void()> work) {
  try {
    work();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::UnavailableError(absl::StrCat("Gloo failed: ", error.what()));
  }
}

// All ranks set their keys in the same order, so each is one exchange.
class ExchangingStore final : public gloo::rendezvous::Store {
 public:
  explicit ExchangingStore(const Membership& membership) : membership_(membership) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    const auto pairs = membership_.exchange(key + "=" + std::string(data.begin(), data.end()));
    if (!pairs.ok()) throw std::runtime_error(std::string(pairs.status().message()));
    for (const std::string& pair : *pairs)
      values_.insert(absl::StrSplit(pair, absl::MaxSplits('=', 1)));
  }

  std::vector<char> get(const std::string& key) override {
    return {values_.at(key).begin(), values_.at(key).end()};
  }

  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  const Membership& membership_;
  std::map<std::string, std::string> values_;
};

template <typename T>
T Plus(T a, T b) {
  return a + b;
}

// Of two bfloat16s. A NaN has no low bits here, so rounding keeps it one.
template <>
uint16_t Plus(uint16_t a, uint16_t b) {
  const auto wide = [](uint32_t bits) { return std::bit_cast<float>(bits << 16); };
  const auto sum = std::bit_cast<uint32_t>(wide(a) + wide(b));
  return static_cast<uint16_t>((sum + 0x7fff + ((sum >> 16) & 1)) >> 16);
}

template <typename T>
void SumInPlace(const Buffer& buffer, gloo::AllreduceOptions& options) {
  options.setOutput(reinterpret_cast<T*>(buffer.address()), buffer.size_bytes() / sizeof(T));
  options.setReduceFunction([](void* sums, const void* a, const void* b, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) {
      static_cast<T*>(sums)[i] = Plus(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
    }
  });
  gloo::allreduce(options);
}

class GlooCommunicator final : public Communicator {
 public:
  explicit GlooCommunicator(std::shared_ptr<gloo::Context> context)
      : context_(std::move(context)) {}

  absl::Status AllReduce(absl::Span<const Bucket> buckets, absl::Time deadline) override {
    return CatchGloo([&] {
      for (const auto& [dtype, buffer] : buckets) {
        auto options = NextOptions<gloo::AllreduceOptions>(deadline);
        if (dtype == DType::kFloat32) SumInPlace<float>(*buffer, options);
        if (dtype == DType::kFloat64) SumInPlace<double>(*buffer, options);
        if (dtype == DType::kBFloat16) SumInPlace<uint16_t>(*buffer, options);
      }
    });
  }

  absl::Status Broadcast(absl::Span<const std::shared_ptr<const Buffer>> buffers, int root,
                         absl::Time deadline) override {
    return CatchGloo([&] {
      for (const auto& buffer : buffers) {
        auto options = NextOptions<gloo::BroadcastOptions>(deadline);
        options.setRoot(root);
        options.setOutput(reinterpret_cast<char*>(buffer->address()), buffer->size_bytes());
        gloo::broadcast(options);
      }
    });
  }

 private:
  template <typename Options>
  Options NextOptions(absl::Time deadline) {
    Options options(context_);
    options.setTag(next_tag_++);
    options.setTimeout(TimeUntil(deadline));
    return options;
  }

  const std::shared_ptr<gloo::Context> context_;
  uint32_t next_tag_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> JoinOverGloo(const Membership& membership) {
  const auto context =
      std::make_shared<gloo::rendezvous::Context>(membership.rank, membership.size);
  GW_RETURN_IF_ERROR(CatchGloo([&] {
    auto device = gloo::transport::tcp::CreateDevice(membership.host.c_str());
    // It waits five times this long for a connection.
    context->setTimeout(std::max(TimeUntil(membership.deadline) / 5, std::chrono::milliseconds(1)));
    ExchangingStore store(membership);
    context->connectFullMesh(store, device);
  }));
  return std::make_unique<GlooCommunicator>(context);
}

}  // namespace gradwire::cpu
