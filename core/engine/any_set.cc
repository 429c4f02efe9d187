#include "core/engine/any_set.h"

namespace gradwire {

SetSnapshot SetSnapshot::Of(const AnySet& set) {
  if (const auto* parameters = std::get_if<ParametersRef>(&set)) {
    return {.schema = (*parameters)->schema(), .parameters = (*parameters)->Snapshot()};
  }
  const auto& gradients = std::get<GradientsRef>(set);
  return {.schema = gradients->schema(), .gradients = gradients->Snapshot()};
}

Cell SetSnapshot::CellAt(int position) const {
  const DType dtype = (*schema)[position].type.dtype;
  if (parameters != nullptr) return {dtype, {parameters->buffers[position]}};
  return {ComputeType(dtype), gradients->entries[position]};
}

std::shared_ptr<SharedObject> ObjectOf(const AnySet& set) {
  return std::visit([](const auto& each) -> std::shared_ptr<SharedObject> { return each; }, set);
}

}  // namespace gradwire
