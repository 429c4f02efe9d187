// gradwire-bench-worker ADDRESS|empty-rpc|empty-step: times calls to the server at ADDRESS, or to a
// gRPC server that does nothing. It answers the commands that bench/workers.py lists.
#include <fstream>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "bench/crowd.h"
#include "bench/empty_rpc.h"
#include "bench/loaded_workload.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "gradwire/client.h"

namespace gradwire::bench {
namespace {

using Json = nlohmann::json;
using Call = std::function<absl::Status()>;
using Handler = std::function<absl::StatusOr<Json>(const Json& request)>;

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
absl::StatusOr<Json> TimeCalls(const Json& request, const Call& call) {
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

// Each client has a call and a step, which do the same.
absl::StatusOr<Json> TimeCrowd(const Json& request, const std::string& address,
                               const std::vector<Call>& calls, const std::vector<v1::Step>& steps) {
  const Spell spell = {absl::Seconds(request.at("warm_up_seconds").get<double>()),
                       absl::Seconds(request.at("seconds").get<double>())};
  GW_ASSIGN_OR_RETURN(const CrowdTimes times, request.at("driver") == "threads"
                                                  ? TimeOnThreads(calls, spell)
                                                  : TimeOnEventLoop(address, steps, spell));
  return Json{{"seconds", times.seconds}, {"call_ms", times.call_ms}};
}

class GradwireWorker {
 public:
  GradwireWorker(std::string address, client::Client client)
      : address_(std::move(address)), client_(std::move(client)) {}

  absl::StatusOr<Json> operator()(const Json& request) {
    const std::string command = request.at("command");
    if (command == "describe") return Describe();
    if (command == "first") return First();
    if (command == "answer") return Answer(request.at("folder"));
    if (command == "time") return Time(request);
    if (command == "crowd") return Crowd(request);
    if (command == "transfer") return Transfer(request.at("bytes"));
    GW_ASSIGN_OR_RETURN(workload_, LoadWorkload(client_, request));
    return Json::object();
  }

 private:
  absl::StatusOr<Json> Describe() const {
    GW_ASSIGN_OR_RETURN(const client::ServerInfo info, client_.Info());
    return Json{{"version", absl::StrCat(info.version, " on ", info.device_description)}};
  }

  absl::StatusOr<Json> First() const {
    Stopwatch stopwatch;
    GW_ASSIGN_OR_RETURN(const std::optional<client::Stats> stats, workload_.call());
    Json reply = {{"first_ms", stopwatch.Lap() * 1e3}};
    if (stats) reply["compile_ms"] = stats->compile_seconds * 1e3;
    return reply;
  }

  absl::StatusOr<Json> Answer(const std::string& folder) const {
    GW_ASSIGN_OR_RETURN(const client::GradientMap answer, workload_.answer());
    GW_ASSIGN_OR_RETURN(const Json files, WriteTensors(answer, folder));
    return Json{{"files", files}};
  }

  absl::StatusOr<Json> Time(const Json& request) const {
    Json compute_ms = Json::array();
    Json launches = Json::array();
    auto call = [&]() -> absl::Status {
      GW_ASSIGN_OR_RETURN(const std::optional<client::Stats> stats, workload_.call());
      if (!stats) return absl::OkStatus();
      compute_ms.push_back(stats->compute_seconds * 1e3);
      launches.push_back(stats->launches);
      return absl::OkStatus();
    };
    GW_ASSIGN_OR_RETURN(const Json call_ms, TimeCalls(request, call));
    return Json{{"call_ms", call_ms}, {"compute_ms", compute_ms}, {"launches", launches}};
  }

  absl::StatusOr<Json> Crowd(const Json& request) const {
    std::vector<Call> calls(request.at("clients").get<size_t>());
    std::vector<v1::Step> steps;
    for (Call& call : calls) {
      GW_ASSIGN_OR_RETURN(const client::Client own, client::Client::Connect(address_));
      GW_ASSIGN_OR_RETURN(const LoadedWorkload workload, LoadWorkload(own, request));
      call = [workload] { return workload.call().status(); };
      steps.push_back(workload.step);
    }
    return TimeCrowd(request, address_, calls, steps);
  }

  absl::StatusOr<Json> Transfer(int64_t size_bytes) const {
    client::NamedTensors tensors;
    tensors.emplace_back(
        "x", client::Tensor(client::Dtype::kUint8, {size_bytes}, std::string(size_bytes, 1)));
    std::string own(size_bytes, 0);
    Stopwatch stopwatch;
    GW_ASSIGN_OR_RETURN(const client::Parameters params, client_.CreateParameters(tensors));
    const double upload_ms = stopwatch.Lap() * 1e3;
    GW_RETURN_IF_ERROR(params.FetchInto({{"x", {client::Dtype::kUint8, own.data(), own.size()}}}));
    const double download_ms = stopwatch.Lap() * 1e3;
    GW_ASSIGN_OR_RETURN(const client::TensorMap fetched, params.Fetch());
    const double fresh_download_ms = stopwatch.Lap() * 1e3;
    if (own != tensors[0].second.bytes() || own != fetched.at("x").bytes()) {
      return absl::DataLossError("a tensor came back changed");
    }
    return Json{{"upload_ms", upload_ms},
                {"download_ms", download_ms},
                {"fresh_download_ms", fresh_download_ms}};
  }

  std::string address_;
  client::Client client_;
  LoadedWorkload workload_;
};

absl::StatusOr<Json> AnswerForEmptyServer(const EmptyServer& server, bool streams,
                                          const Json& request) {
  if (request.at("command") == "time") {
    const auto call = streams ? server.OpenStream() : [&] { return server.Call(); };
    GW_ASSIGN_OR_RETURN(const Json call_ms, TimeCalls(request, call));
    return Json{{"call_ms", call_ms}};
  }
  if (request.at("command") == "crowd") {
    std::vector<Call> calls(request.at("clients").get<size_t>());
    for (Call& call : calls) call = server.Reconnect().OpenStream();
    return TimeCrowd(request, server.address(), calls, std::vector<v1::Step>(calls.size()));
  }
  Stopwatch stopwatch;
  GW_RETURN_IF_ERROR(server.Upload(request.at("bytes")));
  const double upload_ms = stopwatch.Lap() * 1e3;
  GW_RETURN_IF_ERROR(server.Download(request.at("bytes")));
  const double download_ms = stopwatch.Lap() * 1e3;
  return Json{
      {"upload_ms", upload_ms}, {"download_ms", download_ms}, {"fresh_download_ms", download_ms}};
}

absl::StatusOr<Handler> MakeWorker(const std::string& target) {
  if (target == "empty-rpc" || target == "empty-step") {
    GW_ASSIGN_OR_RETURN(const EmptyServer server, EmptyServer::Start());
    return std::bind_front(AnswerForEmptyServer, server, target == "empty-step");
  }
  GW_ASSIGN_OR_RETURN(client::Client client, client::Client::Connect(target));
  return GradwireWorker(target, std::move(client));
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
  // Debian builds Abseil with this debugging aid on, and its one lock would tie a crowd's clients
  // together.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const absl::Status status =
      argc == 2
          ? gradwire::bench::AnswerCommands(argv[1])
          : absl::InvalidArgumentError("usage: gradwire-bench-worker ADDRESS|empty-rpc|empty-step");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
