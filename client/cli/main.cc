// The `gradwire` command's grammar. No other source includes CLI11, which is slow to build.
#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/failures.h"
#include "client/cli/help.h"
#include "client/formats/text.h"
#include "gradwire/client.h"

namespace gradwire::client {
namespace {

class Grammar {
 public:
  Grammar() {
    options_.server = kDefaultAddress;
    app_.footer(help::kMain);
    app_.set_version_flag("--version", "gradwire " GRADWIRE_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(32);
    AddCommonOptions(app_);
    app_.get_option("--server")->envname("GRADWIRE_SERVER");
    AddObjectCommands();
    AddEvalAndGrad();
    AddCombine();
    AddStep();
    AddDiagnoses();
    // They may come before or after the command, and its own help lists them.
    for (const auto& [app, command] : commands_) AddCommonOptions(*app);
  }

  int Run(std::vector<std::string> words) {
    const bool json = std::find(words.begin(), words.end(), "--json") != words.end();
    std::reverse(words.begin(), words.end());
    std::string mistake;
    try {
      app_.parse(words);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      mistake = error.what();
    }
    std::string usage = "gradwire";
    for (const auto& [app, command] : commands_) {
      if (!app->parsed()) continue;
      if (mistake.empty()) mistake = FindUndecodable();
      if (mistake.empty()) return RunCommand(command, options_);
      usage += " " + app->get_name();
    }
    if (mistake.empty()) {
      std::fputs(app_.help().c_str(), stderr);
      mistake = "a command is required";
    }
    return static_cast<int>(ReportFailure(UsageError(mistake, "\nSee: ", usage, " --help"), json));
  }

 private:
  // Paths may be any bytes, but the protocol's names are UTF-8.
  std::string FindUndecodable() const {
    std::vector<std::string> names = {options_.rule, options_.weight};
    names.insert(names.end(), options_.frozen.begin(), options_.frozen.end());
    names.insert(names.end(), options_.outputs.begin(), options_.outputs.end());
    const auto found = std::find_if_not(names.begin(), names.end(), IsUtf8);
    return found == names.end() ? "" : Quoted(*found) + " is not UTF-8";
  }

  CLI::App& Add(Command command, const char* name, const char* summary, const std::string& footer) {
    CLI::App* app = app_.add_subcommand(name, summary)->footer(footer);
    commands_.emplace_back(app, command);
    return *app;
  }

  // An empty value, as from an unset shell variable, would silently mean the default.
  static CLI::Option* AddText(CLI::App& app, const char* name, const char* type, std::string& text,
                              const char* summary) {
    return app.add_option(name, text, summary)
        ->type_name(type)
        ->check([](const std::string& value) {
          return std::string(value.empty() ? "the value is empty" : "");
        });
  }

  static CLI::Option* AddChoice(CLI::App& app, const char* name, std::string& choice,
                                const std::vector<std::string>& choices, const char* summary) {
    return app.add_option(name, choice, summary)
        ->type_name(absl::StrJoin(choices, "|"))
        ->check(CLI::IsMember(choices).description(""));
  }

  // Each use takes one word, so that a binding can follow it.
  static CLI::Option* AddNames(CLI::App& app, const char* name, Names& names, const char* summary) {
    return app.add_option(name, names, summary)
        ->type_name("NAME")
        ->allow_extra_args(false)
        ->delimiter(',');
  }

  void AddSubject(CLI::App& app, const char* name, const char* summary) {
    AddText(app, name, "", options_.subject, summary)->required();
  }

  CLI::Option* AddRest(CLI::App& app, const char* name, const char* summary) {
    return app.add_option(name, options_.arguments, summary)->type_name("");
  }

  CLI::Option* AddOut(CLI::App& app) {
    return AddText(app, "-o,--out", "FILE", options_.out,
                   "Write a .safetensors, .npz, .npy or .json");
  }

  void AddThen(CLI::App& app) {
    AddText(app, "--then", "GRAPH", options_.then, "Text or a file to run after a .onnx model");
  }

  void AddCommonOptions(CLI::App& app) {
    AddText(app, "-s,--server", "HOST:PORT", options_.server, "The server's address")
        ->capture_default_str();
    app.add_option("--timeout", options_.timeout_seconds,
                   "The limit of each call. Default: 10 to connect, then none")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 86400.0).description(""));
    AddText(app, "--token-file", "FILE", options_.token_file,
            "Holds the token. Default: $GRADWIRE_TOKEN itself");
    app.add_flag("--tls", options_.uses_tls, "Use TLS, as the next four also do");
    AddText(app, "--tls-ca", "FILE", options_.tls.ca_file,
            "The authority of the server's certificate");
    AddText(app, "--tls-cert", "FILE", options_.tls.cert_file, "This client's certificate");
    AddText(app, "--tls-key", "FILE", options_.tls.key_file, "Its key");
    AddText(app, "--tls-name", "NAME", options_.tls.server_name,
            "The name in the server's certificate, if not the address's");
    app.add_flag("--json", options_.json, "Print one JSON object, for a failure too");
  }

  void AddObjectCommands() {
    Add(StatusCommand, "status", "Show the server's health, version, device and memory",
        help::kStatus);
    Add(ListCommand, "list", "List the objects that have names", help::kList);
    AddSubject(Add(DescribeCommand, "describe", "Show what an object holds", help::kDescribe),
               "OBJECT", "A name or a handle");

    CLI::App& put =
        Add(PutCommand, "put", "Store tensors, a graph or an ONNX model under a name", help::kPut);
    AddSubject(put, "NAME", "Of the new object");
    AddRest(put, "SOURCE", "NAME[:DTYPE]=JSON, NAME[:DTYPE]=FILE or FILE")->required();
    AddNames(put, "--frozen", options_.frozen, "Tensors that get no gradients, with * and ?");
    AddThen(put);

    CLI::App& get = Add(GetCommand, "get", "Print or save a set's tensors", help::kGet);
    AddSubject(get, "OBJECT", "Parameters, gradients, or an optimizer for its state");
    AddRest(get, "TENSOR", "Only these, with * and ?");
    AddOut(get);

    AddRest(Add(ReleaseCommand, "release", "Free objects, for all clients", help::kRelease),
            "OBJECT", "Names or handles")
        ->required();
    Add(SaveCommand, "save", "Make the named objects survive a restart", help::kSave);
  }

  CLI::App& AddGraphCommand(Command command, const char* name, const char* summary,
                            const char* footer, const char* output_summary) {
    CLI::App& app = Add(command, name, summary, std::string(help::kBindings) + footer);
    AddSubject(app, "GRAPH", "Text, a file of it, a .onnx file, or @OBJECT");
    AddRest(app, "BINDING", "Values for the graph's free names");
    AddNames(app, "--output", options_.outputs, output_summary);
    if (command != EvalCommand) {
      AddNames(app, "--wrt", options_.wrt, "The tensors to differentiate by, with * and ?");
    }
    AddThen(app);
    if (command != ExplainCommand) {
      app.add_option("--seed", options_.seed, "Of the graph's random numbers")->type_name("N");
    }
    return app;
  }

  CLI::Option* AddCotangent(CLI::App& app) {
    return AddText(app, "--cotangent", "VALUE", options_.cotangent,
                   "JSON or a file, for an output of more than one element");
  }

  void AddEvalAndGrad() {
    CLI::App& eval = AddGraphCommand(EvalCommand, "eval", "Run a graph", help::kEval,
                                     "The variables to show. Default: loss, or the last");
    CLI::App& grad = AddGraphCommand(GradCommand, "grad", "Compute a gradient", help::kGrad,
                                     "The variable to differentiate, then others to show");
    AddOut(eval);
    AddCotangent(grad);
    CLI::Option* into = AddText(grad, "--into", "OBJECT", options_.into,
                                "Add to this gradient set, which is made if need be");
    AddText(grad, "--weight", "VALUE", options_.weight, "Of this gradient: a number or a variable")
        ->needs(into);
    AddOut(grad)->excludes(into);
    for (CLI::App* app : {&eval, &grad}) {
      app->add_flag("--check-finite", options_.check_finite, "Fail at the line that makes a NaN");
    }
  }

  void AddCombine() {
    CLI::App& app = Add(CombineCommand, "combine", "Compute a set from others", help::kCombine);
    AddSubject(app, "EXPRESSION", "Applied to each parameter's tensors");
    AddRest(app, "OPERAND", "NAME=@OBJECT, NAME=FILE or NAME=NUMBER")->required();
    CLI::Option* name = AddText(app, "--name", "NAME", options_.name, "Keep it as a new set");
    CLI::Option* into = AddText(app, "--into", "OBJECT", options_.into, "Overwrite this set");
    CLI::Option* weight =
        AddText(app, "--weight", "NUMBER", options_.weight, "The result's weight");
    into->excludes(name);
    AddOut(app)->excludes(name, into);
    app.add_flag("--measure", options_.measure, "The result is numbers, not a set")
        ->excludes(name, into, weight);
    AddChoice(app, "--match", options_.match, {"identity", "name"},
              "How entries pair up. Default: identity, or name with a file");
    AddChoice(app, "--join", options_.join, {"exact", "union", "intersection"},
              "For sets over different parameters. Default: exact");
  }

  void AddStep() {
    CLI::App& app = Add(StepCommand, "step", "Apply gradients with an optimizer", help::kStep);
    AddSubject(app, "OBJECT", "Parameters, or an optimizer");
    AddText(app, "GRADIENTS", "", options_.gradients, "A gradient set, or a file")->required();
    AddRest(app, "SETTING", "Such as lr=0.01 or nesterov=true");
    AddText(app, "--rule", "RULE", options_.rule, "sgd (the default), adam, adamw or rmsprop");
    app.add_flag("--average", options_.average, "Divide by the gradients' total weight");
    app.add_flag("--clear", options_.clear, "Empty the gradient set afterwards");
    AddText(app, "--transform", "EXPRESSION", options_.transform,
            "Of g and p, to apply in place of g");
    AddChoice(app, "--non-finite", options_.non_finite, {"apply", "refuse", "skip"},
              "What to do with a NaN or an infinity. Default: apply");
  }

  void AddDiagnoses() {
    constexpr char kOneOutput[] = "The variable to differentiate. Default: loss, or the last";
    CLI::App& jacobian =
        AddGraphCommand(JacobianCommand, "jacobian", "Compute a Jacobian or a Hessian",
                        help::kJacobian, kOneOutput);
    jacobian.add_flag("--hessian", options_.hessian, "Second derivatives of one number");
    jacobian.add_flag("--sparse", options_.sparse, "Find the nonzeros, and give compressed rows");
    AddOut(jacobian);

    CLI::App& explain = AddGraphCommand(ExplainCommand, "explain",
                                        "Show the kernels and memory that a gradient needs",
                                        help::kExplain, "As in grad, or with --forward as in eval");
    CLI::Option* cotangent = AddCotangent(explain);
    explain.add_flag("--forward", options_.forward, "Explain eval instead")
        ->excludes(cotangent, explain.get_option("--wrt"));
    explain.add_flag("--dot", options_.dot, "Print a picture for Graphviz");

    CLI::App& check =
        AddGraphCommand(CheckCommand, "check", "Compare a gradient with finite differences",
                        help::kCheck, kOneOutput);
    AddCotangent(check);
    check
        .add_option("--step", options_.difference_step,
                    "The relative size of a move. Default: 1e-6")
        ->type_name("NUMBER");
    check
        .add_option("--tolerance", options_.tolerance,
                    "The largest error that passes. Default: 1e-4")
        ->type_name("NUMBER");
    for (CLI::App* app : {&jacobian, &check}) {
      app->get_option("--output")->expected(1)->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    }
  }

  CLI::App app_{"Computes gradients on a Gradwire server.", "gradwire"};
  CommandOptions options_;
  std::vector<std::pair<CLI::App*, Command>> commands_;
};

// Otherwise '-sum(x)' would be the option -s. A space in front changes nothing in a graph.
std::string ShieldNegation(const std::string& word) {
  const bool is_expression = word.size() > 1 && word[0] == '-' && word[1] != '-' &&
                             word.find_first_of("([ *@+") != std::string::npos;
  return is_expression ? " " + word : word;
}

}  // namespace
}  // namespace gradwire::client

int main(int argc, char** argv) {
  std::vector<std::string> words;
  for (int i = 1; i < argc; ++i) words.push_back(gradwire::client::ShieldNegation(argv[i]));
  return gradwire::client::Grammar().Run(std::move(words));
}
