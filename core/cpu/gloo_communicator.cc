#include "core/cpu/gloo_communicator.h"

#include <gloo/allreduce.h>
#include <gloo/broadcast.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <functional>
#include <future>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/job.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/cpu/gloo_lane.h"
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

absl::Status CatchGloo(absl::FunctionRef<void()> work) {
  try {
    work();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::UnavailableError(absl::StrCat("Gloo failed: ", error.what()));
  }
}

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

class GlooCommunicator final : public Communicator {
 public:
  explicit GlooCommunicator(std::vector<std::shared_ptr<GlooLane>> lanes)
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
    options.setTimeout(GlooTimeout(deadline));
    return options;
  }

  // Gloo's timeout holds for each wait and not for their sum, so this thread watches the others.
  absl::Status RunLanes(int count, absl::Time deadline, absl::FunctionRef<void(int lane)> work) {
    SharedJob job;
    std::atomic<bool> has_failed = false;
    const auto note = [&](const absl::Status& status) {
      job.Fail(status);
      if (!status.ok()) has_failed = true;
    };
    std::vector<std::future<void>> threads(count);
    for (int lane = 0; lane < count; ++lane) {
      threads[lane] =
          std::async(std::launch::async, [&, lane] { note(CatchGloo([&] { work(lane); })); });
    }
    for (const std::future<void>& thread : threads) {
      while (thread.wait_for(kLookInterval) == std::future_status::timeout) {
        note(job.Check());
        if (absl::Now() > deadline) note(absl::UnavailableError("Gloo did not finish in time"));
        note(CatchGloo([&] { absl::c_for_each(lanes_, std::mem_fn(&GlooLane::ThrowIfClosed)); }));
        // One lane's failure too, or a peer's other lane could wait for this rank to the end.
        if (has_failed) absl::c_for_each(lanes_, std::mem_fn(&GlooLane::Interrupt));
      }
    }
    return has_failed ? job.Check() : absl::OkStatus();
  }

  const std::vector<std::shared_ptr<GlooLane>> lanes_;
  std::array<uint32_t, kLanes> next_tags_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> JoinOverGloo(const Membership& membership) {
  std::vector<std::shared_ptr<GlooLane>> lanes;
  GW_RETURN_IF_ERROR(CatchGloo([&] {
    while (Count(lanes) < kLanes) lanes.push_back(std::make_shared<GlooLane>(membership));
  }));
  return std::make_unique<GlooCommunicator>(std::move(lanes));
}

}  // namespace gradwire::cpu
