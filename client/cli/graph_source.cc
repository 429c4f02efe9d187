#include "client/cli/graph_source.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/failures.h"
#include "client/cli/files.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

// The server takes these for spaces.
constexpr absl::string_view kBlanks[] = {" ",      "\t",     "\f",     "\u00A0", "\u200B",
                                         "\u200C", "\u200D", "\u202F", "\u2060", "\uFEFF"};
constexpr absl::string_view kStatementKeywords[] = {"def",    "for",  "if",    "elif",    "else",
                                                    "return", "pass", "break", "continue"};

bool IsOnnxPath(const std::string& path) { return absl::EndsWithIgnoreCase(path, ".onnx"); }

size_t BlankSize(absl::string_view text) {
  for (const absl::string_view blank : kBlanks) {
    if (absl::StartsWith(text, blank)) return blank.size();
  }
  return 0;
}

// Of a string, a comment, a joined line end or a comparison. Anything else counts as one byte.
size_t SourceTokenSize(absl::string_view text) {
  if (text[0] == '#') return std::min(text.find('\n'), text.size());
  for (const absl::string_view pair : {"\\\n", "==", "!=", "<=", ">="}) {
    if (absl::StartsWith(text, pair)) return 2;
  }
  for (const absl::string_view quote : {R"(""")", "'''", "\"", "'"}) {
    if (!absl::StartsWith(text, quote)) continue;
    size_t end = quote.size();
    while (end < text.size() && !absl::StartsWith(text.substr(end), quote)) {
      end += text[end] == '\\' ? 2 : 1;
    }
    return std::min(end + quote.size(), text.size());
  }
  return 1;
}

bool StartsWithKeyword(absl::string_view text) {
  const auto end =
      absl::c_find_if_not(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return absl::c_linear_search(kStatementKeywords, text.substr(0, end - text.begin()));
}

// Where the last statement starts, if it is an expression outside any block. The server checks the
// syntax.
std::optional<size_t> FindLastExpression(absl::string_view text) {
  std::optional<size_t> expression;
  std::optional<size_t> first_indent;
  size_t line_start = 0;
  int depth = 0;
  bool in_line = false;
  bool in_block = false;
  bool in_statement = false;
  for (size_t at = 0, size = 0; at < text.size(); at += size) {
    const absl::string_view rest = text.substr(at);
    size = BlankSize(rest);
    if (size > 0) continue;
    size = SourceTokenSize(rest);
    const char first = rest.front();
    if (first == '#' || first == '\\') continue;
    if (depth == 0 && (first == '\n' || first == ';')) {
      in_statement = false;
      in_line = in_line && first == ';';
      line_start = at + 1;
      continue;
    }
    if (!std::exchange(in_line, true)) {
      first_indent = first_indent.value_or(at - line_start);
      in_block = at - line_start > *first_indent || StartsWithKeyword(rest);
    }
    if (!std::exchange(in_statement, true)) {
      const bool is_docstring = first == '"' || first == '\'';
      expression = in_block || is_docstring ? std::nullopt : std::optional(at);
    }
    depth += absl::StrContains("([{", first) - absl::StrContains(")]}", first);
    if (depth == 0 && size == 1 && (first == '=' || first == ':')) expression.reset();
  }
  return expression;
}

}  // namespace

bool HasGraphExtension(const std::string& path) {
  return IsOnnxPath(path) || absl::EndsWithIgnoreCase(path, ".gw") ||
         absl::EndsWithIgnoreCase(path, ".py") || absl::EndsWithIgnoreCase(path, ".txt");
}

absl::StatusOr<std::string> ReadProgramText(const std::string& argument) {
  // So the expression `x` means the same in any folder.
  const bool could_be_path =
      argument.find_first_of("./-") != std::string::npos && !absl::StrContains(argument, '\n');
  if (could_be_path && FormatOfPath(argument)) {
    return UsageError("expected a graph or an expression first, but found ", Quoted(argument));
  }
  if (could_be_path && (IsReadablePath(argument) || HasGraphExtension(argument))) {
    return LoadText(argument);
  }
  if (!IsUtf8(argument)) return UsageError("the text ", Quoted(argument), " is not UTF-8");
  return argument;
}

absl::StatusOr<GraphSource> ReadGraphSource(const std::string& graph, const std::string& then) {
  GraphSource source;
  if (IsOnnxPath(graph) && (graph.front() != '@' || IsReadablePath(graph))) {
    source.onnx_path = graph;
    ASSIGN_OR_RETURN(source.text, ReadProgramText(then));
  } else if (!then.empty()) {
    return UsageError("--then needs a .onnx file");
  } else if (absl::StartsWith(graph, "@") && !absl::StrContains(graph, '\n')) {
    // Text that begins with a decorator has more lines.
    source.object = graph;
  } else {
    ASSIGN_OR_RETURN(source.text, ReadProgramText(graph));
  }
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &source.text);
  if (const std::optional<size_t> start = FindLastExpression(source.text)) {
    source.text.insert(*start, absl::StrCat(kResultName, " = "));
    source.has_result = true;
  }
  return source;
}

}  // namespace gradwire::client
