#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::server {

// Whether a string field of a request holds handles.
bool HoldsHandles(const google::protobuf::FieldDescriptor& field);

// The handles that the steps of one batch or stream have given, for later steps to refer to as
// "$LABEL". batch.proto lists the forms.
class Labels {
 public:
  static constexpr int kMaxLabels = 100'000;
  static constexpr char kReferenceMark = '$';

  // Before a step runs: checks its label, and replaces each of its references with the handle.
  absl::Status Prepare(v1::Step& step) const;
  // Enough for a step that has no references.
  absl::Status CheckLabelOf(const v1::Step& step) const;
  // After it has succeeded.
  void Record(const v1::Step& step, const v1::StepResult& result);

  // Anything that isn't a reference stays as it is.
  absl::Status Resolve(std::string& handle) const;

  // Empty where the step gave none.
  struct Handles {
    std::string main;
    std::string outputs;
    std::string inputs;
    std::string tangents;
    std::string tape;
    std::vector<std::string> targets;
  };

 private:
  absl::Status ResolveAll(google::protobuf::Message& message) const;

  absl::flat_hash_map<std::string, Handles> handles_;
};

}  // namespace gradwire::server
