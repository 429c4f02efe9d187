#include "core/cpu/gloo_communicator.h"

#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <future>
#include <map>
#include <stdexcept>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/base/job.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/cpu/simd/routines.h"

namespace gradwire::cpu {
namespace {

// Sets of connections, which each sum a part of a large bucket. One alone leaves the cores idle
// while it waits for a peer.
constexpr int kLanes = 2;
constexpr int64_t kMinLaneBytes = 2 << 20;
// So that the lanes together keep as much in the caches as Gloo's default does.
constexpr size_t kSegmentBytes = (1 << 20) / kLanes;

constexpr std::chrono::milliseconds kLookInterval(20);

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

// A NaN has no low bits here, so rounding keeps it one.
void AddBFloat16s(void* sums, const void* a, const void* b, size_t count) {
  const auto wide = [](const void* values, size_t i) {
    return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(values)[i]} << 16);
  };
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const auto sum = std::bit_cast<uint32_t>(wide(a, i) + wide(b, i));
    static_cast<uint16_t*>(sums)[i] = static_cast<uint16_t>((sum + 0x7fff + (sum >> 16 & 1)) >> 16);
  }
}

template <typename T, DType kDType>
void AddFloats(void* sums, const void* a, const void* b, size_t count) {
  if (sums != a) std::memcpy(sums, a, count * sizeof(T));
  FindReducer(Combiner::kSum, kDType).combine(b, static_cast<int64_t>(count), sums, 1);
}

template <typename T>
void SumInPlace(absl::Span<std::byte> bytes, const gloo::AllreduceOptions::Func& add,
                gloo::AllreduceOptions& options) {
  options.setOutput(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T));
  options.setReduceFunction(add);
  options.setMaxSegmentSize(kSegmentBytes);
  gloo::allreduce(options);
}

absl::Span<std::byte> PartOf(const Buffer& bucket, int lane) {
  const int64_t size_bytes = bucket.size_bytes();
  const int64_t part_bytes =
      std::max(RoundUp(CeilDiv(size_bytes, kLanes), kBufferAlignment), kMinLaneBytes);
  return absl::Span(reinterpret_cast<std::byte*>(bucket.address()), size_bytes)
      .subspan(std::min(lane * part_bytes, size_bytes), part_bytes);
}

// Any wait that times out makes Gloo close its context's connections, and fail all other waits.
void Interrupt(const std::shared_ptr<gloo::Context>& context) {
  CatchGloo([&] {
    context->createUnboundBuffer(nullptr, 0)->waitRecv(std::chrono::milliseconds(1));
  }).IgnoreError();
}

class GlooCommunicator final : public Communicator {
 public:
  explicit GlooCommunicator(std::vector<std::shared_ptr<gloo::Context>> lanes)
      : lanes_(std::move(lanes)) {}

  absl::Status AllReduce(absl::Span<const Bucket> buckets, absl::Time deadline) override {
    const bool is_large = absl::c_any_of(
        buckets, [](const Bucket& it) { return it.buffer->size_bytes() > kMinLaneBytes; });
    return RunLanes(is_large ? kLanes : 1, deadline, [&](int lane) {
      for (const auto& [dtype, buffer] : buckets) {
        const absl::Span<std::byte> part = PartOf(*buffer, lane);
        if (part.empty()) continue;
        auto options = NextOptions<gloo::AllreduceOptions>(lane, deadline);
        if (dtype == DType::kFloat32)
          SumInPlace<float>(part, AddFloats<float, DType::kFloat32>, options);
        if (dtype == DType::kFloat64)
          SumInPlace<double>(part, AddFloats<double, DType::kFloat64>, options);
        if (dtype == DType::kBFloat16) SumInPlace<uint16_t>(part, AddBFloat16s, options);
      }
    });
  }

  absl::Status Broadcast(absl::Span<const std::shared_ptr<const Buffer>> buffers, int root,
                         absl::Time deadline) override {
    return RunLanes(1, deadline, [&](int lane) {
      for (const auto& buffer : buffers) {
        auto options = NextOptions<gloo::BroadcastOptions>(lane, deadline);
        options.setRoot(root);
        options.setOutput(reinterpret_cast<char*>(buffer->address()), buffer->size_bytes());
        gloo::broadcast(options);
      }
    });
  }

 private:
  template <typename Options>
  Options NextOptions(int lane, absl::Time deadline) {
    Options options(lanes_[lane]);
    options.setTag(next_tags_[lane]++);
    options.setTimeout(TimeUntil(deadline));
    return options;
  }

  // Gloo's timeout holds for each wait and not for their sum, so this thread watches the others.
  absl::Status RunLanes(int count, absl::Time deadline, absl::FunctionRef<void(int lane)> work) {
    std::vector<std::future<absl::Status>> threads(count);
    for (int lane = 0; lane < count; ++lane) {
      threads[lane] =
          std::async(std::launch::async, [=] { return CatchGloo([&] { work(lane); }); });
    }
    absl::Status status;
    for (std::future<absl::Status>& thread : threads) {
      while (thread.wait_for(kLookInterval) == std::future_status::timeout) {
        status.Update(JobScope::CheckWanted());
        if (absl::Now() > deadline)
          status.Update(absl::UnavailableError("Gloo did not finish in time"));
        if (!status.ok()) absl::c_for_each(lanes_, Interrupt);
      }
      status.Update(thread.get());
    }
    return status;
  }

  const std::vector<std::shared_ptr<gloo::Context>> lanes_;
  std::array<uint32_t, kLanes> next_tags_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> JoinOverGloo(const Membership& membership) {
  std::vector<std::shared_ptr<gloo::Context>> lanes;
  GW_RETURN_IF_ERROR(CatchGloo([&] {
    while (Count(lanes) < kLanes) {
      const auto context =
          std::make_shared<gloo::rendezvous::Context>(membership.rank, membership.size);
      auto device = gloo::transport::tcp::CreateDevice(membership.host.c_str());
      // It waits five times this long for a connection.
      context->setTimeout(
          std::max(TimeUntil(membership.deadline) / 5, std::chrono::milliseconds(1)));
      ExchangingStore store(membership);
      context->connectFullMesh(store, device);
      lanes.push_back(context);
    }
  }));
  return std::make_unique<GlooCommunicator>(std::move(lanes));
}

}  // namespace gradwire::cpu
