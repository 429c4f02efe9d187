// The C++ client of Gradwire. With error handling left out:
//
//   auto client = Client::Connect("localhost:50051");
//   auto params = client->CreateParameters({{"w", Tensor::Of<float>({2}, {1, 2})}});
//   auto graph = client->CreateGraph("loss = sum(w * x)");
//   auto result = graph->Gradient(*params, {{"x", Tensor::Of<float>({2}, {3, 4})}});
//   auto gradients = result->grads[0].Fetch();
//
// Every call blocks, and is thread-safe. A failure has the server's status code and message, and
// ReasonOf says more. A call whose connection fails is sent again, and still happens once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gradwire/algebra.h"
#include "gradwire/collective.h"
#include "gradwire/credentials.h"
#include "gradwire/diagnosis.h"
#include "gradwire/errors.h"
#include "gradwire/graph.h"
#include "gradwire/handle.h"
#include "gradwire/objects.h"
#include "gradwire/optimizer.h"
#include "gradwire/pipeline.h"
#include "gradwire/sets.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

class Connection;

inline constexpr char kDefaultAddress[] = "127.0.0.1:50051";

// How far a transfer in chunks has come. A retry starts again from zero.
struct Progress {
  bool is_upload = false;
  int64_t done_bytes = 0;
  int64_t total_bytes = 0;
};

struct ConnectOptions {
  absl::Duration connect_timeout = absl::Seconds(10);
  // The deadline of each later call, its retries included.
  absl::Duration call_timeout = absl::InfiniteDuration();
  // How long the server keeps this client's objects if the client dies.
  absl::Duration lease_ttl = absl::Seconds(60);
  // How long a call keeps trying after its connection has failed. Zero never retries.
  absl::Duration retry_timeout = absl::Seconds(10);
  // Runs after each chunk, on the thread that made the call.
  std::function<void(const Progress&)> on_progress;
  Credentials credentials;
};

struct ParametersOptions {
  // Integer and bool tensors are always frozen.
  Names frozen;
  // These two are as in Naming.
  std::string name;
  bool exist_ok = false;
};

struct InitializerOptions {
  // The variables that become parameters. Empty means all of them.
  Names outputs;
  Names frozen;
  Bindings inputs;
  Constants constants;
  std::optional<int64_t> seed;
  // These two are as in Naming.
  std::string name;
  bool exist_ok = false;
};

struct OnnxOptions {
  // Text in the graph language that runs after the model, such as "loss = mean((y - t) ** 2)".
  std::string then;
  // More initializers to freeze. Running statistics, and integer and bool tensors, always are.
  Names frozen;
  // These two are as Naming::name.
  std::string graph_name;
  std::string parameters_name;
};

struct ImportedModel {
  Graph graph;
  // The initializers, under their own names.
  Parameters parameters;
};

struct ServerInfo {
  std::string version;
  // "cpu" or "cuda:N".
  std::string device;
  std::string device_description;
  // Why the server chose that device.
  std::string device_reason;
  int64_t memory_used_bytes = 0;
  int64_t memory_reserved_bytes = 0;
  int64_t memory_limit_bytes = 0;
  int64_t handle_count = 0;
  int64_t lease_count = 0;
  // The server's place in its group. The size is 0 where it has none.
  int rank = 0;
  int group_size = 0;
};

struct SaveResult {
  int64_t object_count = 0;
  // Of the objects that had changed since the last save.
  int64_t written_bytes = 0;
};

// A connection and a lease, which a background thread renews. Copies share them. Once the client
// and all its handles are gone, the lease is revoked, which frees all that was made
// through it without a name.
class Client {
 public:
  // UNAVAILABLE at once if nothing listens at `address`, which is HOST:PORT.
  static absl::StatusOr<Client> Connect(const std::string& address,
                                        const ConnectOptions& options = {});

  // Puts tensors on the device.
  absl::StatusOr<Parameters> CreateParameters(const NamedTensors& tensors,
                                              const ParametersOptions& options = {}) const;

  // Makes parameters on the device by running a graph, such as "w = zeros((784, 10))".
  absl::StatusOr<Parameters> InitializeParameters(const std::string& text,
                                                  const InitializerOptions& options = {}) const;

  absl::StatusOr<Graph> CreateGraph(const std::string& text, const Naming& naming = {}) const;

  // Sends a model's file, and any external data that it names. That must be in regular files inside
  // the model's folder. A link may lead elsewhere only to a file beside the one that `path` itself
  // leads to, as in Hugging Face's cache. A file that can't be used fails with kInvalidModel.
  absl::StatusOr<ImportedModel> ImportOnnx(const std::string& path,
                                           const OnnxOptions& options = {}) const;

  // As Graph::Gradient, from a graph's text. With inline tensors it is one call and no handle.
  absl::StatusOr<GradientResult> Gradient(const std::string& text, const Bindings& params,
                                          const Bindings& inputs = {},
                                          const GradientOptions& options = {}) const;

  // Computes a set from others, in one call. The result is `options.into`, or else a new
  // GradientSet, or new Parameters if no operand is a gradient set. `Result` must say which.
  template <typename Result = GradientSet>
  absl::StatusOr<Result> Combine(const Expression& expression,
                                 const CombineOptions& options = {}) const;

  // Computes numbers from sets, in one call.
  absl::StatusOr<Measurement> Measure(const Expression& expression,
                                      const MeasureOptions& options = {}) const;

  // The Parameters, Graph, GradientSet or Optimizer of that name.
  template <typename Object>
  absl::StatusOr<Object> Open(const std::string& name) const;

  // An object of any kind, by its name or else by a Handle::id, which may be another client's. The
  // result does not own it.
  absl::StatusOr<FoundObject> Find(const std::string& name_or_id) const;

  // All shared objects, sorted by name.
  absl::StatusOr<std::vector<NamedObject>> ListObjects() const;

  // The names of all shared objects, sorted.
  absl::StatusOr<std::vector<std::string>> ListNames() const;

  // Returns once the server has made all shared objects durable, so that Open finds them after a
  // restart. kSavingOff unless it has a `--state-dir`.
  absl::StatusOr<SaveResult> Save() const;

  // Holds its steps back until they are waited for, and sends them in one round trip.
  Pipeline Batch(const RequestId& request_id = "") const;

  // Sends each step at once, some way ahead of the replies.
  Pipeline Stream() const;

  absl::StatusOr<ServerInfo> Info() const;

 private:
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

struct ServerStatus {
  // The answer of gRPC's health service.
  bool serving = false;
  ServerInfo info;
};

// Asks a server how it is, without taking a lease.
absl::StatusOr<ServerStatus> GetServerStatus(const std::string& address, absl::Duration timeout,
                                             const Credentials& credentials = {});

}  // namespace gradwire::client
