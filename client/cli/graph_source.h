// The GRAPH argument: text, a file of text, an ONNX model or an @OBJECT.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace gradwire::client {

// The variable that takes the value of an expression at the end of a graph.
inline constexpr char kResultName[] = "result";

struct GraphSource {
  // At most one of these is set.
  std::string object;
  std::string onnx_path;
  // The graph, or what runs after the model.
  std::string text;
  // Whether `text` ended in an expression, which it now assigns to kResultName.
  bool has_result = false;
};

// Whether it ends as a file of a graph's text or an ONNX model does.
bool HasGraphExtension(const std::string& path);

absl::StatusOr<GraphSource> ReadGraphSource(const std::string& graph, const std::string& then);

// An argument that is text in the graph language, or a file of it.
absl::StatusOr<std::string> ReadProgramText(const std::string& argument);

}  // namespace gradwire::client
