#include "core/compiler/traffic.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"

namespace gradwire {
namespace {

// Of one kernel or product. It counts in floating point, since a plan's sizes can be absurd.
class Traffic {
 public:
  explicit Traffic(const Plan& plan) : plan_(plan) {}

  void Read(int buffer, double elements) { read_[buffer] += elements; }
  void Write(int buffer, double elements) { written_[buffer] += elements; }

  double bytes() const {
    double total = 0;
    for (const auto* elements_by_buffer : {&read_, &written_}) {
      for (const auto& [number, elements] : *elements_by_buffer) {
        const PlanBuffer& buffer = plan_.buffers[number];
        const double size_bytes = elements * static_cast<double>(SizeBytes(buffer.dtype));
        total += std::min(size_bytes, static_cast<double>(buffer.size_bytes));
      }
    }
    return total;
  }

 private:
  const Plan& plan_;
  absl::flat_hash_map<int, double> read_;
  absl::flat_hash_map<int, double> written_;
};

// `index` says along which dims an index moves the access too.
double ElementsOf(const Kernel& kernel, const Access& access, Varies index = Varies::kNever) {
  double elements = 1;
  for (size_t axis = 0; axis < access.strides.size(); ++axis) {
    const Varies along = std::cmp_less(axis, kernel.row_rank) ? Varies::kByRow : Varies::kByColumn;
    if (access.strides[axis] != 0 || (index | along) == index) {
      elements *= static_cast<double>(kernel.dims[axis]);
    }
  }
  return elements;
}

// With `bindings`, the kernel's buffer numbers count those.
double BytesOf(const Plan& plan, const Kernel& kernel,
               absl::Span<const KernelBatch::Binding> bindings = {}) {
  const auto buffer_of = [&](const Access& access) {
    return bindings.empty() ? access.buffer : bindings[access.buffer].buffer;
  };
  const auto varies = [&](int value) { return kernel.instructions[value].varies; };
  Traffic traffic(plan);
  for (const Instruction& each : kernel.instructions) {
    if (each.access.buffer < 0) continue;
    const bool gathers = each.kind == Instruction::Kind::kGather;
    traffic.Read(
        buffer_of(each.access),
        ElementsOf(kernel, each.access, gathers ? varies(each.operands[0]) : Varies::kNever));
  }
  for (const Sink& sink : kernel.sinks) {
    const bool scatters = sink.kind == Sink::Kind::kScatter;
    const double elements =
        ElementsOf(kernel, sink.access, scatters ? varies(sink.index) : Varies::kNever);
    traffic.Write(buffer_of(sink.access), elements);
    if (scatters || sink.kind == Sink::Kind::kAccumulate) {
      traffic.Read(buffer_of(sink.access), elements);
    }
  }
  return traffic.bytes();
}

double BytesOf(const Plan& plan, const KernelBatch& batch) {
  double bytes = 0;
  for (const auto& [kernel, bindings] : batch.members) {
    bytes += BytesOf(plan, batch.kernels[kernel], bindings);
  }
  return bytes;
}

double BytesOf(const Plan& plan, const MatmulCall& call) {
  const auto elements = [&](int64_t batch_stride, int64_t rows, int64_t columns) {
    return static_cast<double>(batch_stride == 0 ? 1 : call.batch) *
           static_cast<double>(rows * columns);
  };
  Traffic traffic(plan);
  traffic.Read(call.a.buffer, elements(call.a.batch_stride, call.m, call.k));
  traffic.Read(call.b.buffer, elements(call.b.batch_stride, call.k, call.n));
  traffic.Write(call.result, elements(1, call.m, call.n));
  return traffic.bytes();
}

double BytesOf(const Plan& plan, const StridedMatmul& call) {
  const auto elements = [](const StridedMatrix& matrix) {
    return static_cast<double>(matrix.batches.distinct_count() * matrix.rows.distinct_count() *
                               matrix.columns.distinct_count());
  };
  Traffic traffic(plan);
  traffic.Read(call.a.buffer, elements(call.a));
  traffic.Read(call.b.buffer, elements(call.b));
  traffic.Write(call.result.buffer, elements(call.result));
  if (call.adds) traffic.Read(call.result.buffer, elements(call.result));
  return traffic.bytes();
}

}  // namespace

int64_t MovedBytes(const Plan& plan) {
  constexpr double kSaturatedBytes = 0x1p56;
  double bytes = 0;
  for (const Step& step : plan.steps) {
    bytes += std::visit([&](const auto& each) { return BytesOf(plan, each); }, step);
  }
  return static_cast<int64_t>(std::min(bytes, kSaturatedBytes));
}

}  // namespace gradwire
