#include "core/compiler/batch_builder.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/hash/hash.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

using Binding = KernelBatch::Binding;

// Moves the buffer, and as much of the offset as alignment allows, to a new binding.
void Bind(Access& access, DType dtype, std::vector<Binding>& bindings) {
  if (access.buffer < 0) return;
  const bool stays_put = absl::c_all_of(access.strides, [](int64_t s) { return s == 0; });
  const int64_t kept = stays_put ? 0 : access.offset % Binding::kAlignment;
  bindings.push_back({access.buffer, (access.offset - kept) * SizeBytes(dtype)});
  access.buffer = Count(bindings) - 1;
  access.offset = kept;
}

}  // namespace

size_t BatchBuilder::KernelHash::operator()(const Kernel& kernel) const {
  size_t hash = absl::HashOf(kernel.dims);
  const auto add = [&](const Access& access) {
    hash = absl::HashOf(hash, access.offset, access.strides);
  };
  for (const Instruction& each : kernel.instructions) {
    hash = absl::HashOf(hash, each.dtype, each.elementwise, each.operands, each.scalar.integer(),
                        each.site);
    add(each.access);
  }
  for (const Sink& sink : kernel.sinks) add(sink.access);
  return hash;
}

void BatchBuilder::Add(Kernel kernel) {
  KernelBatch::Member& member = batch_.members.emplace_back();
  for (Instruction& each : kernel.instructions) Bind(each.access, each.dtype, member.bindings);
  for (Sink& sink : kernel.sinks) {
    Bind(sink.access, kernel.instructions[sink.value].dtype, member.bindings);
  }
  member.kernel = numbers_.try_emplace(std::move(kernel), Count(numbers_)).first->second;
}

KernelBatch BatchBuilder::Finish() && {
  batch_.kernels.resize(numbers_.size());
  for (auto next = numbers_.begin(); next != numbers_.end();) {
    auto entry = numbers_.extract(next++);
    batch_.kernels[entry.mapped()] = std::move(entry.key());
  }
  return std::move(batch_);
}

}  // namespace gradwire
