// gradwire-bench-worker ADDRESS|empty-rpc: times calls to the server at ADDRESS, or to a gRPC
// server that does nothing. It answers the commands that bench/workers.py lists.
#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "bench/empty_rpc.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "gradwire/client.h"

namespace gradwire::bench {
namespace {

using Json = nlohmann::json;
using Handler = std::function<absl::StatusOr<Json>(const Json& request)>;

absl::StatusOr<client::NamedTensors> ReadTensors(const Json& files) {
  constexpr std::array kDtypes = {client::Dtype::kFloat32, client::Dtype::kInt64};
  client::NamedTensors tensors;
  for (const Json& file : files) {
    const std::string path = file.at("path");
    const std::string dtype_name = file.at("dtype");
    const auto* dtype = std::find_if(kDtypes.begin(), kDtypes.end(), [&](client::Dtype candidate) {
      return client::DtypeName(candidate) == dtype_name;
    });
    std::ostringstream bytes;
    if (dtype == kDtypes.end() || !(bytes << std::ifstream(path, std::ios::binary).rdbuf())) {
      return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, " as ", dtype_name));
    }
    tensors.emplace_back(file.at("name"),
                         client::Tensor(*dtype, file.at("shape"), std::move(bytes).str()));
  }
  return tensors;
}

absl::StatusOr<Json> WriteTensors(const client::GradientMap& tensors, const std::string& folder) {
  Json files = Json::array();
  for (const auto& [name, tensor] : tensors) {
    if (!tensor) continue;
    const std::string path = absl::StrCat(folder, "/", name);
    if (!(std::ofstream(path, std::ios::binary) << tensor->bytes() << std::flush)) {
      return absl::InternalError(absl::StrCat("cannot write ", path));
    }
    files.push_back({{"name", name},
                     {"dtype", std::string(client::DtypeName(tensor->dtype()))},
                     {"shape", tensor->shape()},
                     {"path", path}});
  }
  return files;
}

// Repeats `call` for as long as a `time` command asks, and returns each time in milliseconds.
absl::StatusOr<Json> TimeCalls(const Json& request, const std::function<absl::Status()>& call) {
  const double seconds = request.at("seconds");
  const size_t min_calls = request.at("min_calls");
  Json call_ms = Json::array();
  for (double total_seconds = 0; call_ms.size() < min_calls || total_seconds < seconds;) {
    Stopwatch stopwatch;
    GW_RETURN_IF_ERROR(call());
    const double call_seconds = stopwatch.Lap();
    call_ms.push_back(call_seconds * 1e3);
    total_seconds += call_seconds;
  }
  return call_ms;
}

class GradwireWorker {
 public:
  explicit GradwireWorker(client::Client client) : client_(std::move(client)) {}

  absl::StatusOr<Json> operator()(const Json& request) {
    if (request.at("command") == "describe") return Describe();
    return request.at("command") == "load" ? Load(request) : Time(request);
  }

 private:
  struct Workload {
    client::Graph graph;
    client::Bindings params;
    client::Bindings inputs;

    // The gradient stays on the server. Once the result is dropped, the next call releases it.
    absl::StatusOr<client::GradientResult> Call() const { return graph.Gradient(params, inputs); }
  };

  absl::StatusOr<Json> Describe() const {
    GW_ASSIGN_OR_RETURN(const client::ServerInfo info, client_.Info());
    return Json{{"version", absl::StrCat(info.version, " on ", info.device_description)}};
  }

  absl::StatusOr<client::Parameters> Upload(const Json& files) const {
    GW_ASSIGN_OR_RETURN(const client::NamedTensors tensors, ReadTensors(files));
    return client_.CreateParameters(tensors);
  }

  absl::StatusOr<Json> Load(const Json& request) {
    workload_.reset();
    GW_ASSIGN_OR_RETURN(client::Parameters params, Upload(request.at("params")));
    GW_ASSIGN_OR_RETURN(client::Parameters inputs, Upload(request.at("inputs")));
    GW_ASSIGN_OR_RETURN(client::Graph graph, client_.CreateGraph(request.at("text")));
    workload_ = {std::move(graph), std::move(params), std::move(inputs)};

    Stopwatch stopwatch;
    GW_ASSIGN_OR_RETURN(const client::GradientResult result, workload_->Call());
    const double first_ms = stopwatch.Lap() * 1e3;

    GW_ASSIGN_OR_RETURN(client::GradientMap answer, result.grads.at(0).Fetch());
    answer.emplace("loss", result.outputs.at("loss"));
    GW_ASSIGN_OR_RETURN(const Json files, WriteTensors(answer, request.at("results")));
    return Json{{"first_ms", first_ms}, {"results", files}};
  }

  absl::StatusOr<Json> Time(const Json& request) const {
    Json compute_ms;
    Json launches;
    auto call = [&]() -> absl::Status {
      GW_ASSIGN_OR_RETURN(const client::GradientResult result, workload_.value().Call());
      compute_ms.push_back(result.stats.compute_seconds * 1e3);
      launches.push_back(result.stats.launches);
      return absl::OkStatus();
    };
    GW_ASSIGN_OR_RETURN(const Json call_ms, TimeCalls(request, call));
    return Json{{"call_ms", call_ms}, {"compute_ms", compute_ms}, {"launches", launches}};
  }

  client::Client client_;
  std::optional<Workload> workload_;
};

absl::StatusOr<Handler> MakeEmptyRpcWorker() {
  GW_ASSIGN_OR_RETURN(auto call, StartEmptyRpc());
  return [call](const Json& request) -> absl::StatusOr<Json> {
    GW_ASSIGN_OR_RETURN(const Json call_ms, TimeCalls(request, call));
    return Json{{"call_ms", call_ms}};
  };
}

absl::StatusOr<Handler> MakeWorker(const std::string& target) {
  if (target == "empty-rpc") return MakeEmptyRpcWorker();
  GW_ASSIGN_OR_RETURN(client::Client client, client::Client::Connect(target));
  return GradwireWorker(std::move(client));
}

absl::Status AnswerCommands(const std::string& target) {
  GW_ASSIGN_OR_RETURN(const Handler handler, MakeWorker(target));
  for (std::string line; std::getline(std::cin, line);) {
    GW_ASSIGN_OR_RETURN(const Json reply, handler(Json::parse(line)));
    std::cout << reply << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace gradwire::bench

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? gradwire::bench::AnswerCommands(argv[1])
                : absl::InvalidArgumentError("usage: gradwire-bench-worker ADDRESS|empty-rpc");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
