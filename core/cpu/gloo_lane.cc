#include "core/cpu/gloo_lane.h"

#include <gloo/common/error.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

namespace gradwire::cpu {
namespace {

using gloo::transport::UnboundBuffer;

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

// Gloo's collectives take no notice of an aborted wait, so here it throws.
class AbortableBuffer final : public UnboundBuffer {
 public:
  explicit AbortableBuffer(std::shared_ptr<UnboundBuffer> real)
      : UnboundBuffer(real->ptr, real->size), real_(std::move(real)) {}

  bool waitRecv(int* rank, std::chrono::milliseconds timeout) override {
    return Require(real_->waitRecv(rank, timeout));
  }
  bool waitSend(int* rank, std::chrono::milliseconds timeout) override {
    return Require(real_->waitSend(rank, timeout));
  }
  void abortWaitRecv() override { real_->abortWaitRecv(); }
  void abortWaitSend() override { real_->abortWaitSend(); }
  void send(int rank, uint64_t slot, size_t offset, size_t count) override {
    real_->send(rank, slot, offset, count);
  }
  void recv(int rank, uint64_t slot, size_t offset, size_t count) override {
    real_->recv(rank, slot, offset, count);
  }
  void recv(std::vector<int> ranks, uint64_t slot, size_t offset, size_t count) override {
    real_->recv(std::move(ranks), slot, offset, count);
  }

 private:
  static bool Require(bool is_complete) {
    if (!is_complete) throw std::runtime_error("a wait was interrupted");
    return true;
  }

  const std::shared_ptr<UnboundBuffer> real_;
};

}  // namespace

// Knows the buffers that collectives make, and so all that they can wait for.
class GlooLane::Transport final : public gloo::transport::Context {
 public:
  explicit Transport(std::shared_ptr<gloo::transport::Context> real)
      : gloo::transport::Context(real->rank, real->size), real_(std::move(real)) {}

  std::unique_ptr<gloo::transport::Pair>& getPair(int peer) override {
    return real_->getPair(peer);
  }
  std::unique_ptr<gloo::transport::Pair>& createPair(int peer) override {
    return real_->createPair(peer);
  }

  std::unique_ptr<UnboundBuffer> createUnboundBuffer(void* data, size_t size_bytes) override {
    std::shared_ptr<UnboundBuffer> buffer = real_->createUnboundBuffer(data, size_bytes);
    const std::lock_guard lock(mutex_);
    std::erase_if(buffers_, [](const auto& each) { return each.expired(); });
    buffers_.push_back(buffer);
    return std::make_unique<AbortableBuffer>(std::move(buffer));
  }

  void Interrupt() {
    try {
      real_->createUnboundBuffer(nullptr, 0)->waitRecv(std::chrono::milliseconds(1));
    } catch (const gloo::IoException&) {
      // That timeout has closed every connection, so nothing writes to the buffers any more.
      AbortWaits();
    }
  }

 private:
  void AbortWaits() {
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<UnboundBuffer>& each : buffers_) {
      if (const std::shared_ptr<UnboundBuffer> buffer = each.lock()) {
        buffer->abortWaitRecv();
        buffer->abortWaitSend();
      }
    }
  }

  const std::shared_ptr<gloo::transport::Context> real_;
  std::vector<std::weak_ptr<UnboundBuffer>> buffers_;
};

std::chrono::milliseconds GlooTimeout(absl::Time deadline) {
  return absl::ToChronoMilliseconds(std::max(deadline - absl::Now(), absl::Milliseconds(1)));
}

GlooLane::GlooLane(const Membership& membership)
    : gloo::rendezvous::Context(membership.rank, membership.size) {
  auto device = gloo::transport::tcp::CreateDevice(membership.host.c_str());
  // It waits five times this long for a connection.
  setTimeout(std::max(GlooTimeout(membership.deadline) / 5, std::chrono::milliseconds(1)));
  ExchangingStore store(membership);
  connectFullMesh(store, device);
  sentinel_ = createUnboundBuffer(nullptr, 0);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) sentinel_->recv(peer, /*slot=*/0);  // No collective uses this slot.
  }
  transport_ = std::make_shared<Transport>(transportContext_);
  transportContext_ = transport_;
}

void GlooLane::ThrowIfClosed() {
  sentinel_->abortWaitRecv();  // So that it only looks.
  sentinel_->waitRecv();
}

void GlooLane::Interrupt() { transport_->Interrupt(); }

}  // namespace gradwire::cpu
