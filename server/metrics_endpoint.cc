#include "server/metrics_endpoint.h"

#include <httplib.h>
#include <sys/socket.h>

#include <utility>

namespace gradwire::server {
namespace {

constexpr size_t kThreads = 2;

// In place of the library's default, SO_REUSEPORT, which would let two servers share a port.
void ReuseAddressOnly(socket_t socket) {
  const int yes = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

// The port, or a negative number.
int Bind(httplib::Server& http, const Address& address) {
  const std::string host = address.BareHost();
  if (address.port == 0) return http.bind_to_any_port(host);
  return http.bind_to_port(host, address.port) ? address.port : -1;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(
    const Address& address, std::function<std::string()> page, std::function<bool()> is_serving) {
  auto http = std::make_unique<httplib::Server>();
  http->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  http->set_socket_options(ReuseAddressOnly);
  // An idle connection holds a thread, and delays stopping.
  http->set_keep_alive_max_count(1);
  http->set_keep_alive_timeout(1);
  // Answering before routing means that no request's body is ever read.
  http->set_pre_routing_handler([page = std::move(page), is_serving = std::move(is_serving)](
                                    const httplib::Request& request, httplib::Response& response) {
    if (request.path == "/metrics") {
      response.set_content(page(), "text/plain; version=0.0.4; charset=utf-8");
    } else if (request.path == "/healthz") {
      response.status = is_serving() ? 200 : 503;
    } else {
      response.status = 404;
    }
    return httplib::Server::HandlerResponse::Handled;
  });

  const int port = Bind(*http, address);
  if (port < 0) return CannotListen("metrics", address);
  return std::unique_ptr<MetricsEndpoint>(
      new MetricsEndpoint(std::move(http), {address.host, port}));
}

MetricsEndpoint::MetricsEndpoint(std::unique_ptr<httplib::Server> http, Address address)
    : http_(std::move(http)), address_(std::move(address)) {
  listener_ = std::thread([this] { http_->listen_after_bind(); });
  // Until then, stop() would do nothing.
  while (!http_->is_running()) std::this_thread::yield();
}

bool ProbeHealth(const Address& address) {
  const std::string host = address.BareHost();
  httplib::Client client(host == "0.0.0.0" ? "127.0.0.1"
                         : host == "::"    ? "::1"
                                           : host,
                         address.port);
  client.set_connection_timeout(5);
  const httplib::Result result = client.Get("/healthz");
  return result && result->status == 200;
}

MetricsEndpoint::~MetricsEndpoint() {
  http_->stop();
  listener_.join();
}

}  // namespace gradwire::server
