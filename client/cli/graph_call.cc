#include "client/cli/graph_call.h"

#include <fnmatch.h>

#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_replace.h"
#include "client/cli/arguments.h"
#include "client/cli/graph_source.h"
#include "client/cli/objects.h"
#include "client/formats/elements.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

struct BoundSet {
  std::string prefix;
  Parameters parameters;
};

// A bound tensor.
struct Candidate {
  std::string name;
  Dtype dtype;
  // Of one in a set.
  std::optional<size_t> set;
  std::string own_name;
  bool frozen = false;
  // Of one that goes with the call.
  bool is_untyped = false;
};

absl::StatusOr<Graph> OpenGraph(Invocation& invocation, const GraphSource& source,
                                std::vector<BoundSet>& sets) {
  ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  if (!source.object.empty()) {
    ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(source.object));
    return ObjectAs<Graph, GraphInfo>(found);
  }
  if (source.onnx_path.empty()) return client.CreateGraph(source.text);
  ASSIGN_OR_RETURN(const ImportedModel model,
                   client.ImportOnnx(source.onnx_path, {.then = source.text}));
  sets.push_back({"", model.parameters});
  return model.graph;
}

absl::Status BindSets(Invocation& invocation, const std::vector<Argument>& arguments,
                      std::vector<BoundSet>& sets) {
  for (const Argument& argument : arguments) {
    if (argument.object.empty()) continue;
    ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(argument.object));
    ASSIGN_OR_RETURN(const Parameters parameters, ObjectAs<Parameters, ParametersInfo>(found));
    // Both uses would add to one gradient, whichever of them --wrt named.
    const auto is_same = [&](const BoundSet& set) {
      return set.parameters.id() == parameters.id();
    };
    if (absl::c_any_of(sets, is_same)) return UsageError(Quoted(argument.object), " comes twice");
    sets.push_back({argument.name, parameters});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Candidate>> ListCandidates(const std::vector<BoundSet>& sets,
                                                      const std::vector<Argument>& arguments) {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < sets.size(); ++i) {
    ASSIGN_OR_RETURN(const ParametersInfo info, sets[i].parameters.Describe());
    for (const ParametersInfo::Entry& entry : info.tensors) {
      candidates.push_back(
          {JoinNames(sets[i].prefix, entry.name), entry.dtype, i, entry.name, !entry.trainable});
    }
  }
  for (const Argument& argument : arguments) {
    for (const auto& [name, tensor] : argument.tensors) {
      candidates.push_back({.name = JoinNames(argument.name, name),
                            .dtype = tensor.dtype(),
                            .is_untyped = argument.is_untyped});
    }
  }
  return candidates;
}

bool IsTrainable(const Candidate& candidate) {
  return IsFloatType(candidate.dtype) && !candidate.frozen;
}

template <typename Predicate>
std::vector<Candidate> Select(const std::vector<Candidate>& candidates, Predicate predicate) {
  std::vector<Candidate> selected;
  absl::c_copy_if(candidates, std::back_inserter(selected), predicate);
  return selected;
}

absl::StatusOr<std::vector<Candidate>> ChooseByDefault(const std::vector<Candidate>& candidates) {
  auto chosen = Select(candidates, [](const Candidate& c) { return c.set && IsTrainable(c); });
  if (chosen.empty()) chosen = Select(candidates, IsTrainable);
  if (chosen.empty()) {
    chosen = Select(candidates,
                    [](const Candidate& c) { return c.is_untyped && c.dtype != Dtype::kBool; });
  }
  if (!chosen.empty()) return chosen;
  return UsageError("there is nothing to differentiate by: bind a float tensor that isn't frozen");
}

absl::StatusOr<std::vector<Candidate>> ChooseByName(const std::vector<Candidate>& candidates,
                                                    const std::string& name) {
  auto chosen = Select(candidates, [&](const Candidate& c) { return c.name == name; });
  if (!chosen.empty()) {
    if (!chosen.front().frozen) return chosen;
    return UsageError("--wrt ", Quoted(name), " is frozen, as ", DtypeName(chosen.front().dtype),
                      ", in its parameter set");
  }
  // As on the server, only * and ? are special.
  const std::string pattern = absl::StrReplaceAll(name, {{"\\", R"(\\)"}, {"[", R"(\[)"}});
  chosen = Select(candidates, [&](const Candidate& c) {
    return IsTrainable(c) && fnmatch(pattern.c_str(), c.name.c_str(), 0) == 0;
  });
  if (!chosen.empty()) return chosen;
  return UsageError("--wrt ", Quoted(name), " matches no bound tensor that can have a gradient");
}

absl::Status ChooseVariables(const Names& wrt, const std::vector<BoundSet>& sets,
                             const std::vector<Argument>& arguments, GraphCall& call) {
  ASSIGN_OR_RETURN(const std::vector<Candidate> candidates, ListCandidates(sets, arguments));
  std::vector<Candidate> chosen;
  if (wrt.empty()) {
    ASSIGN_OR_RETURN(chosen, ChooseByDefault(candidates));
  }
  for (const std::string& name : wrt) {
    ASSIGN_OR_RETURN(const std::vector<Candidate> more, ChooseByName(candidates, name));
    chosen.insert(chosen.end(), more.begin(), more.end());
  }
  std::set<std::string> names;
  std::vector<std::optional<size_t>> target_of_set(sets.size());
  for (const Candidate& candidate : chosen) {
    if (!names.insert(candidate.name).second) continue;
    call.variables.push_back({.name = candidate.name, .own_name = candidate.own_name});
    if (!candidate.set) continue;
    std::optional<size_t>& target = target_of_set[*candidate.set];
    if (!target) {
      target = call.targets.size();
      call.targets.push_back({.parameters = sets[*candidate.set].parameters});
    }
    call.variables.back().target = target;
    if (!wrt.empty()) call.targets[*target].names.push_back(candidate.own_name);
  }
  return absl::OkStatus();
}

absl::Status BindTensors(const std::vector<Argument>& arguments, GraphCall& call) {
  std::set<std::string> differentiated;
  for (const Variable& variable : call.variables) differentiated.insert(variable.name);
  for (const Argument& argument : arguments) {
    for (const auto& [own_name, tensor] : argument.tensors) {
      const std::string name = JoinNames(argument.name, own_name);
      if (differentiated.contains(name)) {
        ASSIGN_OR_RETURN(const Tensor floats, ToFloats(tensor));
        call.params.list.emplace_back(name, floats);
      } else if (argument.is_untyped && tensor.shape().empty()) {
        call.run.constants[name] = ToConstant(tensor);
      } else {
        call.inputs.list.emplace_back(name, tensor);
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Tensor>> ReadCotangent(const std::string& text, bool allow_shapes) {
  if (text.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const Argument argument, ReadArgument(text, allow_shapes));
  if (argument.tensors.size() != 1)
    return UsageError("--cotangent needs JSON or a file of one tensor");
  return ToFloats(argument.tensors.front().second);
}

}  // namespace

GradientOptions GraphCall::gradient_options() const {
  return {.output = run.outputs.empty() ? "" : run.outputs.front(),
          .cotangent = cotangent,
          .targets = targets,
          .run = run};
}

absl::StatusOr<GraphCall> PrepareCall(Invocation& invocation, CallKind kind) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const GraphSource source, ReadGraphSource(options.subject, options.then));
  ASSIGN_OR_RETURN(const auto arguments, ReadArguments(options.arguments, kind.allows_shapes));
  RETURN_IF_ERROR(GatherTensors(arguments).status());
  ASSIGN_OR_RETURN(const auto cotangent, ReadCotangent(options.cotangent, kind.allows_shapes));

  std::vector<BoundSet> sets;
  ASSIGN_OR_RETURN(const Graph graph, OpenGraph(invocation, source, sets));
  RETURN_IF_ERROR(BindSets(invocation, arguments, sets));
  GraphCall call{.graph = graph,
                 .run = {.outputs = options.outputs,
                         .seed = options.seed,
                         .check_finite = options.check_finite},
                 .cotangent = cotangent};
  if (call.run.outputs.empty() && source.has_result) call.run.outputs = {kResultName};
  for (const BoundSet& set : sets) call.inputs.list.emplace_back(set.prefix, set.parameters);
  if (kind.differentiates) RETURN_IF_ERROR(ChooseVariables(options.wrt, sets, arguments, call));
  RETURN_IF_ERROR(BindTensors(arguments, call));
  return call;
}

}  // namespace gradwire::client
