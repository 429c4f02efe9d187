#include "core/device/device.h"

#include "absl/strings/str_cat.h"

namespace gradwire {

absl::Status CheckArguments(const Plan& plan, absl::Span<const Argument> arguments,
                            absl::Span<const Residence> residences) {
  if (arguments.size() != plan.inputs.size() || residences.size() != plan.outputs.size()) {
    return absl::InternalError("a plan was run with the wrong number of inputs or outputs");
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* buffer = std::get_if<BufferRef>(&arguments[i]);
    const int64_t size_bytes =
        buffer != nullptr ? (*buffer)->size_bytes()
                          : static_cast<int64_t>(std::get<absl::string_view>(arguments[i]).size());
    if (size_bytes != plan.inputs[i].size_bytes()) {
      return absl::InternalError(absl::StrCat("input ", i, " of a plan is ",
                                              plan.inputs[i].ToString(), ", but it was given ",
                                              size_bytes, " bytes"));
    }
  }
  for (const int input : plan.written_inputs) {
    if (std::holds_alternative<BufferRef>(arguments[input])) continue;
    return absl::InternalError("an input that is written in place was given on the host");
  }
  return absl::OkStatus();
}

}  // namespace gradwire
