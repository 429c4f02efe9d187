#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace gradwire::client {

// Stands between a client and a server on loopback. It follows the HTTP/2 frames, so it can count
// calls, measure messages, and break the connection just where a reply would pass. Thread-safe.
class Proxy {
 public:
  struct Counts {
    int calls = 0;
    int breaks = 0;
    int64_t largest_message_bytes = 0;
  };

  explicit Proxy(const std::string& server_address);
  ~Proxy();

  const std::string& address() const { return address_; }
  Counts counts() const;

  // For later connections.
  void Redirect(const std::string& server_address);

  // Drops the next frame of replies, and every `period`th after it. 0 stops that.
  void DropReplies(int period);

  // Breaks the connection once, after that many more bytes of messages in either direction.
  void BreakAfter(int64_t bytes);

 private:
  void Accept();
  void Forward(int from, int to, bool from_client);
  bool LetsPass(int64_t frame_bytes, bool from_client);

  int listener_;
  std::string address_;

  mutable std::mutex mutex_;
  uint16_t server_port_ = 0;
  Counts counts_;
  int drop_period_ = 0;
  int reply_frame_count_ = 0;
  int64_t bytes_until_break_ = 0;

  // Only the acceptor touches these while it runs.
  std::vector<int> sockets_;
  std::vector<std::thread> forwarders_;
  std::thread acceptor_;
};

}  // namespace gradwire::client
