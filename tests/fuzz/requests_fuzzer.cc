// The input is one client's calls in Protobuf's text format: `calls { METHOD { REQUEST } } ...`. A
// string "@N" stands for the Nth handle that the replies have had.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "core/base/status.h"
#include "gradwire/v1/service.grpc.pb.h"
#include "server/steps.h"
#include "server/transfers.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/session.h"

namespace gradwire::fuzz {
namespace {

namespace pb = google::protobuf;
using server::Backend;
using server::Caller;

const pb::ServiceDescriptor& Service() {
  return *pb::DescriptorPool::generated_pool()->FindServiceByName(
      v1::GradwireService::service_full_name());
}

// Made from the service, so that a new method needs no change here.
pb::FileDescriptorProto ScriptSchema() {
  pb::FileDescriptorProto file;
  file.set_name("script.proto");
  const auto add_list = [](pb::DescriptorProto& owner, const auto& name, const auto& type) {
    pb::FieldDescriptorProto& field = *owner.add_field();
    field.set_name(std::string(name));
    field.set_number(owner.field_size());
    field.set_label(pb::FieldDescriptorProto::LABEL_REPEATED);
    field.set_type_name(std::string(type));
  };
  for (int i = 0; i < Service().file()->dependency_count(); ++i) {
    file.add_dependency(std::string(Service().file()->dependency(i)->name()));
  }
  pb::DescriptorProto& script = *file.add_message_type();
  script.set_name("Script");
  add_list(script, "calls", "Call");
  pb::DescriptorProto& call = *file.add_message_type();
  call.set_name("Call");
  for (int i = 0; i < Service().method_count(); ++i) {
    add_list(call, Service().method(i)->name(), Service().method(i)->input_type()->full_name());
  }
  return file;
}

// Null if the text doesn't parse.
std::unique_ptr<pb::Message> ParseScript(const std::string& text) {
  static const pb::Message& prototype = []() -> const pb::Message& {
    static auto& pool = *new pb::DescriptorPool(pb::DescriptorPool::generated_pool());
    static auto& factory = *new pb::DynamicMessageFactory();
    factory.SetDelegateToGeneratedFactory(true);
    return *factory.GetPrototype(pool.BuildFile(ScriptSchema())->message_type(0));
  }();
  std::unique_ptr<pb::Message> script(prototype.New());
  return pb::TextFormat::ParseFromString(text, script.get()) ? std::move(script) : nullptr;
}

std::vector<const pb::Message*> ListAt(const pb::Message& owner, int field_index) {
  const pb::FieldDescriptor* field = owner.GetDescriptor()->field(field_index);
  std::vector<const pb::Message*> list(owner.GetReflection()->FieldSize(owner, field));
  for (int i = 0; i < std::ssize(list); ++i) {
    list[i] = &owner.GetReflection()->GetRepeatedMessage(owner, field, i);
  }
  return list;
}

std::string TextOf(const pb::Message& message) {
  std::string text;
  pb::TextFormat::PrintToString(message, &text);
  return text;
}

class ScriptedClient {
 public:
  // The requests of a stream, or else so many calls.
  void Send(const pb::MethodDescriptor& method, const std::vector<const pb::Message*>& requests) {
    requests_ = requests;
    absl::c_reverse(requests_);
    const auto receive = [&](auto& request) { return Next(request); };
    const auto send = [&](const auto& reply) { return Note(reply); };
    while (!requests_.empty()) {
      const std::unique_ptr<pb::Message> request(requests_.back()->New());
      const std::unique_ptr<pb::Message> reply(
          pb::MessageFactory::generated_factory()->GetPrototype(method.output_type())->New());
      if (!method.client_streaming()) Next(*request);
      const auto stream = [&](Backend& backend, const Caller& caller) {
        if (method.name() == "RunStream") return SendSteps(backend, caller);
        if (method.name() == "ImportOnnx") return ImportOnnx(receive, send, backend, caller);
        if (method.name() == "Upload") {
          return Upload(receive, static_cast<v1::UploadResponse&>(*reply), backend, caller);
        }
        if (method.name() == "Download") {
          return Download(static_cast<v1::DownloadRequest&>(*request), send, backend, caller);
        }
        return RunBatch(static_cast<v1::RunBatchRequest&>(*request),
                        static_cast<v1::RunBatchResponse&>(*reply), backend, caller);
      };
      const bool is_plain =
          !method.client_streaming() && !method.server_streaming() && method.name() != "RunBatch";
      if (is_plain ? session_.Call(*request, *reply) : session_.Run(stream)) Note(*reply);
    }
  }

 private:
  absl::Status SendSteps(Backend& backend, const Caller& caller) {
    server::Labels labels;
    for (v1::RunStreamRequest request; Next(request);) {
      v1::RunStreamResponse reply;
      GW_RETURN_IF_ERROR(
          RunStreamStep(request, reply, /*may_refer=*/true, labels, backend, caller));
      Note(reply);
    }
    return absl::OkStatus();
  }

  bool Next(pb::Message& request) {
    if (requests_.empty()) return false;
    const std::string text = absl::StrReplaceAll(TextOf(*requests_.back()), handles_);
    requests_.pop_back();
    Require(pb::TextFormat::ParseFromString(text, &request), "a printed request parses");
    return true;
  }

  bool Note(const pb::Message& reply) {
    if (const auto* batch = dynamic_cast<const v1::RunBatchResponse*>(&reply)) {
      Require(batch->failure().info().reason() != "SERVER_FAULT", batch->failure().message());
    }
    const std::string bytes = reply.SerializeAsString();
    for (const absl::string_view kind : server::kKindNames) {
      const std::string prefix = absl::StrCat(kind, "-");
      for (size_t at = bytes.find(prefix); at != std::string::npos; at = bytes.find(prefix, ++at)) {
        const std::string handle = bytes.substr(at, prefix.size() + 32);
        const auto is_digit = [](char c) { return absl::ascii_isxdigit(c); };
        const std::string quoted = absl::StrCat("\"", handle, "\"");
        const auto is_it = [&](const auto& known) { return known.second == quoted; };
        if (!absl::c_all_of(handle.substr(prefix.size()), is_digit) ||
            absl::c_any_of(handles_, is_it))
          continue;
        handles_.emplace_back(absl::StrCat("\"@", handles_.size(), "\""), quoted);
      }
    }
    return true;
  }

  Session session_;
  std::vector<const pb::Message*> requests_;  // The next one is last.
  std::vector<std::pair<std::string, std::string>> handles_;
};

}  // namespace
}  // namespace gradwire::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fuzz = gradwire::fuzz;
  const auto script = fuzz::ParseScript({data, data + size});
  if (script == nullptr) return -1;
  fuzz::ScriptedClient client;
  for (const auto* call : fuzz::ListAt(*script, 0)) {
    for (int i = 0; i < fuzz::Service().method_count(); ++i) {
      client.Send(*fuzz::Service().method(i), fuzz::ListAt(*call, i));
    }
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  namespace fuzz = gradwire::fuzz;
  auto script = fuzz::ParseScript({data, data + size});
  if (script == nullptr) script = fuzz::ParseScript("");
  fuzz::Mutate(*script, seed);
  return fuzz::Replace(fuzz::TextOf(*script), data, size, max_size);
}
