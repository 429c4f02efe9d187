#include "tests/client/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string_view>

namespace gradwire::client {
namespace {

constexpr size_t kPrefaceBytes = 24;
constexpr size_t kFrameHeaderBytes = 9;
constexpr char kDataFrame = 0;
constexpr char kHeadersFrame = 1;

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Appends exactly `count` bytes.
bool Receive(int socket, size_t count, std::string& bytes) {
  bytes.resize(bytes.size() + count);
  return count == 0 || recv(socket, &bytes[bytes.size() - count], count, MSG_WAITALL) ==
                           static_cast<ssize_t>(count);
}

bool Send(int socket, const std::string& bytes) {
  return send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

int64_t BigEndian(std::string_view bytes) {
  int64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

// Finds the sizes of the gRPC messages in one stream's data.
class MessageSizes {
 public:
  // Of the messages that begin in `data`.
  int64_t Largest(std::string_view data) {
    int64_t largest = 0;
    while (!data.empty()) {
      const size_t skipped = std::min(data.size(), rest_bytes_);
      rest_bytes_ -= skipped;
      if (skipped == 0) prefix_ += data.front();
      data.remove_prefix(std::max<size_t>(skipped, 1));
      if (prefix_.size() < 5) continue;
      rest_bytes_ = BigEndian(std::string_view(prefix_).substr(1));
      largest = std::max<int64_t>(largest, rest_bytes_);
      prefix_.clear();
    }
    return largest;
  }

 private:
  std::string prefix_;
  size_t rest_bytes_ = 0;
};

}  // namespace

Proxy::Proxy(const std::string& server_address)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  Redirect(server_address);
  sockaddr_in local = Loopback(0);
  auto* generic = reinterpret_cast<sockaddr*>(&local);
  socklen_t size = sizeof(local);
  if (bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::runtime_error("the proxy cannot listen");
  }
  address_ = "127.0.0.1:" + std::to_string(ntohs(local.sin_port));
  acceptor_ = std::thread([this] { Accept(); });
}

Proxy::~Proxy() {
  shutdown(listener_, SHUT_RDWR);
  acceptor_.join();
  for (const int socket : sockets_) shutdown(socket, SHUT_RDWR);
  for (std::thread& forwarder : forwarders_) forwarder.join();
  for (const int socket : sockets_) close(socket);
  close(listener_);
}

Proxy::Counts Proxy::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

void Proxy::Redirect(const std::string& server_address) {
  const std::lock_guard lock(mutex_);
  server_port_ = std::stoi(server_address.substr(server_address.rfind(':') + 1));
}

void Proxy::DropReplies(int period) {
  const std::lock_guard lock(mutex_);
  drop_period_ = period;
  reply_frame_count_ = 0;
}

void Proxy::BreakAfter(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  bytes_until_break_ = bytes;
}

void Proxy::Accept() {
  for (int client; (client = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
    const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const std::lock_guard lock(mutex_);
    const sockaddr_in remote = Loopback(server_port_);
    if (connect(server, reinterpret_cast<const sockaddr*>(&remote), sizeof(remote)) != 0) {
      close(client);
      close(server);
      continue;
    }
    for (const int socket : {client, server}) {
      const int on = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
      sockets_.push_back(socket);
    }
    forwarders_.emplace_back([=, this] { Forward(client, server, /*from_client=*/true); });
    forwarders_.emplace_back([=, this] { Forward(server, client, /*from_client=*/false); });
  }
}

void Proxy::Forward(int from, int to, bool from_client) {
  std::map<int64_t, MessageSizes> streams;
  std::string frame;
  bool open = !from_client || (Receive(from, kPrefaceBytes, frame) && Send(to, frame));
  while (open) {
    frame.clear();
    if (!Receive(from, kFrameHeaderBytes, frame)) break;
    const int64_t size_bytes = BigEndian(frame.substr(0, 3));
    const char type = frame[3];
    if (!Receive(from, size_bytes, frame)) break;
    {
      const std::lock_guard lock(mutex_);
      if (type == kHeadersFrame && from_client) ++counts_.calls;
      if (type == kDataFrame) {
        MessageSizes& sizes = streams[BigEndian(frame.substr(5, 4))];
        counts_.largest_message_bytes =
            std::max(counts_.largest_message_bytes,
                     sizes.Largest(std::string_view(frame).substr(kFrameHeaderBytes)));
        open = LetsPass(size_bytes, from_client);
        if (!open) ++counts_.breaks;
      }
    }
    open = open && Send(to, frame);
  }
  shutdown(from, SHUT_RDWR);
  shutdown(to, SHUT_RDWR);
  // A peer that is still writing must not be left waiting for room.
  for (frame.clear(); Receive(from, 1 << 16, frame);) frame.clear();
}

bool Proxy::LetsPass(int64_t frame_bytes, bool from_client) {
  if (bytes_until_break_ > 0) {
    bytes_until_break_ -= frame_bytes;
    if (bytes_until_break_ <= 0) return false;
  }
  return from_client || drop_period_ == 0 || reply_frame_count_++ % drop_period_ != 0;
}

}  // namespace gradwire::client
