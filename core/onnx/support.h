#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "core/onnx/schema.pb.h"

namespace gradwire::onnx {

// A model's local functions, which it must outlive.
class Functions {
 public:
  explicit Functions(wire::Model& model);

  // The one that a node calls, or null.
  wire::Function* Find(const wire::Node& node) const;

 private:
  using Key = std::tuple<absl::string_view, absl::string_view, absl::string_view>;

  absl::flat_hash_map<Key, wire::Function*> functions_;
};

// The opset of ONNX's own operators in the graph, or in one of its functions. 0 if there is none.
int64_t OpsetOf(const wire::Model& model, const wire::Function* function);

// Throws one UNIMPLEMENTED GraphError that lists all that the importer lacks for this model.
void CheckSupported(const wire::Model& model, const Functions& functions);

}  // namespace gradwire::onnx
