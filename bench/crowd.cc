#include "bench/crowd.h"

#include <grpcpp/grpcpp.h>

#include <deque>
#include <future>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "bench/empty_rpc.h"
#include "core/base/status.h"

namespace gradwire::bench {
namespace {

// One client's times.
class Laps {
 public:
  Laps(absl::Time start, Spell spell) : start_(start), end_(start + spell.length) {}

  // Ends a call. False if it was the last.
  bool Lap() {
    const absl::Time began = std::exchange(now_, absl::Now());
    if (now_ >= start_) call_ms_.push_back(absl::ToDoubleMilliseconds(now_ - began));
    return now_ < end_;
  }

  void AddTo(CrowdTimes& times) const {
    times.call_ms.insert(times.call_ms.end(), call_ms_.begin(), call_ms_.end());
    times.seconds = std::max(times.seconds, absl::ToDoubleSeconds(now_ - start_));
  }

 private:
  absl::Time start_;
  absl::Time end_;
  absl::Time now_ = absl::Now();
  std::vector<double> call_ms_;
};

// Each operation's tag is the client itself, since it has one at a time.
class LoopClient {
 public:
  LoopClient(const std::string& address, const v1::Step& step, grpc::CompletionQueue& queue,
             Laps laps)
      : stub_(ConnectAnew(address)),
        stream_(stub_->AsyncRunStream(&context_, &queue, this)),
        laps_(std::move(laps)) {
    *request_.mutable_step() = step;
  }

  // Starts the next operation. False if there is none.
  bool Proceed(bool ok) {
    if (state_ == State::kFinishing) return false;
    if (!ok || state_ == State::kClosing) {
      is_done_ = ok;
      state_ = State::kFinishing;
      stream_->Finish(&status_, this);
    } else if (state_ == State::kWriting) {
      state_ = State::kReading;
      stream_->Read(&response_, this);
    } else if (state_ == State::kStarting || laps_.Lap()) {
      state_ = State::kWriting;
      Renew();
      stream_->Write(request_, this);
    } else {
      state_ = State::kClosing;
      stream_->WritesDone(this);
    }
    return true;
  }

  absl::Status AddTo(CrowdTimes& times) const {
    if (!is_done_ || !status_.ok())
      return absl::UnavailableError("a client's stream ended: " + status_.error_message());
    laps_.AddTo(times);
    return absl::OkStatus();
  }

 private:
  enum class State : uint8_t { kStarting, kWriting, kReading, kClosing, kFinishing };

  void Renew() {
    if (!request_.step().has_compute_gradient()) return;
    v1::ComputeGradientRequest& call = *request_.mutable_step()->mutable_compute_gradient();
    call.mutable_request_id()->set_id(absl::StrCat(call.computation().graph(), ++call_count_));
    call.clear_release();
    for (const v1::GradientResult& result : response_.result().compute_gradient().results())
      call.add_release(result.gradients());
  }

  const std::shared_ptr<v1::GradwireService::Stub> stub_;
  grpc::ClientContext context_;
  const std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::RunStreamRequest, v1::RunStreamResponse>>
      stream_;
  Laps laps_;
  State state_ = State::kStarting;
  v1::RunStreamRequest request_;
  v1::RunStreamResponse response_;
  grpc::Status status_;
  int64_t call_count_ = 0;
  bool is_done_ = false;
};

}  // namespace

absl::StatusOr<CrowdTimes> TimeOnThreads(const std::vector<std::function<absl::Status()>>& calls,
                                         Spell spell) {
  const absl::Time start = absl::Now() + spell.warm_up;
  std::vector<std::future<absl::StatusOr<Laps>>> loops;
  loops.reserve(calls.size());
  for (const auto& call : calls) {
    loops.push_back(std::async(std::launch::async, [&]() -> absl::StatusOr<Laps> {
      Laps laps(start, spell);
      do {
        GW_RETURN_IF_ERROR(call());
      } while (laps.Lap());
      return laps;
    }));
  }
  CrowdTimes times;
  for (auto& loop : loops) {
    GW_ASSIGN_OR_RETURN(const Laps laps, loop.get());
    laps.AddTo(times);
  }
  return times;
}

absl::StatusOr<CrowdTimes> TimeOnEventLoop(const std::string& address,
                                           const std::vector<v1::Step>& steps, Spell spell) {
  const absl::Time start = absl::Now() + spell.warm_up;
  grpc::CompletionQueue queue;
  std::deque<LoopClient> clients;
  for (const v1::Step& step : steps) clients.emplace_back(address, step, queue, Laps(start, spell));
  void* tag = nullptr;
  bool ok = false;
  for (size_t running = clients.size(); running > 0 && queue.Next(&tag, &ok);) {
    if (!static_cast<LoopClient*>(tag)->Proceed(ok)) --running;
  }
  CrowdTimes times;
  for (const LoopClient& client : clients) GW_RETURN_IF_ERROR(client.AddTo(times));
  return times;
}

}  // namespace gradwire::bench
