// The commands that move objects in and out: put, get, release and save.
#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/arguments.h"
#include "client/cli/commands.h"
#include "client/cli/graph_source.h"
#include "client/cli/invocation.h"
#include "client/cli/objects.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

absl::Status ReportStored(Invocation& invocation, const std::vector<Handle>& handles) {
  std::string text;
  std::vector<Json> objects;
  for (const Handle& handle : handles) {
    ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(handle.id()));
    absl::StrAppend(&text, "Stored ", Printable(found.name), ": ");
    if (const auto* info = std::get_if<ParametersInfo>(&found.info)) {
      absl::StrAppend(
          &text, FormatCount(std::ssize(info->tensors), "tensor"), ", ",
          absl::c_count_if(info->tensors, std::mem_fn(&ParametersInfo::Entry::trainable)),
          " trainable\n");
    } else {
      absl::StrAppend(&text, "a graph of ", Quoted(std::get<GraphInfo>(found.info).default_output),
                      "\n");
    }
    objects.push_back(Json::Object(IdentifyObject(found)));
  }
  invocation.report().AddText(text);
  invocation.report().AddField("objects", objects);
  return absl::OkStatus();
}

absl::Status PutGraph(Invocation& invocation, const std::string& name) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const GraphSource source,
                   ReadGraphSource(options.arguments.front(), options.then));
  if (source.onnx_path.empty() && !options.frozen.empty()) {
    return UsageError("--frozen needs tensors or a .onnx file");
  }
  ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  if (source.onnx_path.empty()) {
    ASSIGN_OR_RETURN(const Graph graph, client.CreateGraph(source.text, {name}));
    return ReportStored(invocation, {graph});
  }
  ASSIGN_OR_RETURN(const ImportedModel model,
                   client.ImportOnnx(source.onnx_path, {.then = source.text,
                                                        .frozen = options.frozen,
                                                        .graph_name = name + ".graph",
                                                        .parameters_name = name}));
  return ReportStored(invocation, {model.parameters, model.graph});
}

bool IsGraphFile(const std::string& argument) {
  return HasGraphExtension(argument) &&
         (IsReadablePath(argument) || argument.find_first_of("=@") == std::string::npos);
}

}  // namespace

absl::Status PutCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const std::string name, ObjectName(options.subject));
  if (absl::c_any_of(options.arguments, IsGraphFile)) {
    if (options.arguments.size() == 1) return PutGraph(invocation, name);
    return UsageError("a graph or a model must be put by itself");
  }
  if (!options.then.empty()) return UsageError("--then needs a .onnx file");
  ASSIGN_OR_RETURN(const std::vector<Argument> arguments, ReadArguments(options.arguments));
  for (const Argument& argument : arguments) {
    if (argument.object.empty()) continue;
    return UsageError("to copy a set, run: gradwire combine p p=", Printable(argument.object),
                      " --name ", Printable(name));
  }
  ASSIGN_OR_RETURN(const NamedTensors tensors, GatherTensors(arguments));
  ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  ASSIGN_OR_RETURN(const Parameters parameters,
                   client.CreateParameters(tensors, {.frozen = options.frozen, .name = name}));
  return ReportStored(invocation, {parameters});
}

absl::Status GetCommand(Invocation& invocation) {
  const Names& names = invocation.options().arguments;
  if (!absl::c_all_of(names, IsUtf8)) return UsageError("a tensor's name is not UTF-8");
  ASSIGN_OR_RETURN(FoundObject found, invocation.Find(invocation.options().subject));
  std::optional<Parameters> state;
  if (std::holds_alternative<OptimizerInfo>(found.info)) {
    ASSIGN_OR_RETURN(state, Optimizer(found.handle).State());
    ASSIGN_OR_RETURN(found, invocation.Find(state->id()));
  }
  ASSIGN_OR_RETURN(const TensorList tensors, FetchSet(found, names));
  return invocation.Deliver("tensors", "TENSOR", tensors);
}

absl::Status ReleaseCommand(Invocation& invocation) {
  // All are found first, so that a misspelling releases nothing.
  std::vector<FoundObject> found;
  for (const std::string& reference : invocation.options().arguments) {
    ASSIGN_OR_RETURN(FoundObject object, invocation.Find(reference));
    found.push_back(std::move(object));
  }
  std::string text;
  std::vector<Json> objects;
  for (const FoundObject& object : found) {
    RETURN_IF_ERROR(object.handle.Release());
    absl::StrAppend(&text, "Released ",
                    Printable(object.name.empty() ? object.handle.id() : object.name), "\n");
    objects.push_back(Json::Object(IdentifyObject(object)));
  }
  invocation.report().AddText(text);
  invocation.report().AddField("objects", objects);
  return absl::OkStatus();
}

absl::Status SaveCommand(Invocation& invocation) {
  ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  ASSIGN_OR_RETURN(const SaveResult saved, client.Save());
  invocation.report().AddText(absl::StrCat("Saved ", FormatCount(saved.object_count, "object"),
                                           ", writing ", FormatBytes(saved.written_bytes), "\n"));
  invocation.report().AddField("object_count", saved.object_count);
  invocation.report().AddField("written_bytes", saved.written_bytes);
  return absl::OkStatus();
}

}  // namespace gradwire::client
