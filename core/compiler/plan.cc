#include "core/compiler/plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

std::string Describe(const Access& access) {
  return absl::StrCat(access.buffer >= 0 ? absl::StrCat("b", access.buffer) : "", "[",
                      access.offset, " + ", ShapeToString(access.strides), "]");
}

std::string Describe(const Instruction& instruction) {
  std::string text;
  switch (instruction.kind) {
    using enum Instruction::Kind;
    case kConstant: return absl::StrCat(instruction.scalar.ToDouble(instruction.dtype));
    case kPosition: return "position " + Describe(instruction.access);
    case kLoad: return "load " + Describe(instruction.access);
    case kGather:
      text = absl::StrCat("gather ", Describe(instruction.access), " + ", instruction.index_stride,
                          " *");
      break;
    case kElementwise: text = std::string(InfoOf(instruction.elementwise).name); break;
    case kRowReduce:
      text = absl::StrCat("row ", InfoOf(ElementwiseOf(instruction.combiner)).name);
      break;
  }
  for (const int operand : instruction.operands) absl::StrAppend(&text, " v", operand);
  return text;
}

std::string Describe(const Sink& sink) {
  static constexpr std::array kNames = {"store", "accumulate", "scatter", "column", "total"};
  std::string text = kNames[static_cast<int>(sink.kind)];
  if (sink.kind >= Sink::Kind::kScatter) {
    absl::StrAppend(&text, " ", InfoOf(ElementwiseOf(sink.combiner)).name);
  }
  absl::StrAppend(&text, " v", sink.value, " to ", Describe(sink.access));
  if (sink.index >= 0) absl::StrAppend(&text, " + ", sink.index_stride, " * v", sink.index);
  return sink.once_per_row ? text + " once per row" : text;
}

std::string Describe(const Matrix& matrix) {
  return Describe(Access{matrix.buffer,
                         matrix.offset,
                         {matrix.batch_stride, matrix.row_stride, matrix.column_stride}});
}

void Print(std::ostream& stream, const MatmulCall& call) {
  stream << "matmul " << ShapeToString({call.batch, call.m, call.n, call.k}) << ": b" << call.result
         << " = " << Describe(call.a) << " @ " << Describe(call.b) << "\n";
}

std::string Describe(const StridedMatrix& matrix) {
  std::string text = absl::StrCat("b", matrix.buffer, "+", matrix.offset);
  for (const Layout* axis : {&matrix.batches, &matrix.rows, &matrix.columns}) {
    text += "[";
    for (const auto [size, stride] : axis->segments())
      absl::StrAppend(&text, " ", size, ":", stride);
    text += " ]";
  }
  return text;
}

void Print(std::ostream& stream, const StridedMatmul& call) {
  stream << "matmul " << ShapeToString({call.batch(), call.m(), call.n(), call.k()}) << ": "
         << Describe(call.result) << (call.adds ? " += " : " = ") << Describe(call.a) << " @ "
         << Describe(call.b) << "\n";
}

void Print(std::ostream& stream, const Kernel& kernel) {
  stream << "kernel " << kernel.rows() << " x " << kernel.columns() << " over "
         << ShapeToString(kernel.dims) << "\n";
  for (int i = 0; i < Count(kernel.instructions); ++i) {
    const Instruction& instruction = kernel.instructions[i];
    stream << "  v" << i << ": " << DTypeName(instruction.dtype) << " = " << Describe(instruction)
           << "\n";
  }
  for (const Sink& sink : kernel.sinks) stream << "  " << Describe(sink) << "\n";
}

void Print(std::ostream& stream, const KernelBatch& batch) {
  stream << "batch of " << batch.members.size() << "\n";
  for (int i = 0; i < Count(batch.kernels); ++i) {
    stream << "k" << i << ": ";
    Print(stream, batch.kernels[i]);
  }
  for (const KernelBatch::Member& member : batch.members) {
    stream << "k" << member.kernel << " on";
    for (const auto [buffer, offset_bytes] : member.bindings) {
      stream << " b" << buffer << "+" << offset_bytes;
    }
    stream << "\n";
  }
}

size_t HeapBytes(const MatmulCall& /*call*/) { return 0; }
size_t HeapBytes(const StridedMatmul& /*call*/) { return 0; }

size_t HeapBytes(const Kernel& kernel) {
  return kernel.instructions.capacity() * sizeof(Instruction) +
         kernel.sinks.capacity() * sizeof(Sink);
}

size_t HeapBytes(const KernelBatch& batch) {
  size_t bytes = 0;
  for (const Kernel& kernel : batch.kernels) bytes += sizeof kernel + HeapBytes(kernel);
  for (const KernelBatch::Member& member : batch.members) {
    bytes += sizeof member + member.bindings.capacity() * sizeof(KernelBatch::Binding);
  }
  return bytes;
}

}  // namespace

int64_t Kernel::rows() const { return ElementCount({dims.begin(), dims.begin() + row_rank}); }
int64_t Kernel::columns() const { return ElementCount({dims.begin() + row_rank, dims.end()}); }

bool Kernel::has_row_reduction() const {
  return std::any_of(instructions.begin(), instructions.end(), [](const Instruction& instruction) {
    return instruction.kind == Instruction::Kind::kRowReduce;
  });
}

std::vector<double> KernelBatch::Shares() const {
  std::vector<double> shares;
  shares.reserve(kernels.size());
  for (const Kernel& kernel : kernels) {
    shares.push_back(static_cast<double>(ElementCount(kernel.dims)));
  }
  double total = 0;
  for (const Member& member : members) total += shares[member.kernel];
  for (double& share : shares) share /= total;
  return shares;
}

int64_t Plan::footprint_bytes() const {
  size_t bytes = sizeof(Plan) + (inputs.size() + outputs.size()) * sizeof(TensorType) +
                 buffers.size() * sizeof(PlanBuffer) + steps.size() * sizeof(Step);
  for (const HostTensor& literal : literals) bytes += sizeof literal + literal.bytes.size();
  for (const IndexSite& site : index_sites) bytes += sizeof site + site.place.size();
  for (const Step& step : steps) {
    bytes += std::visit([](const auto& each) { return HeapBytes(each); }, step);
  }
  return static_cast<int64_t>(bytes);
}

std::ostream& operator<<(std::ostream& stream, const Plan& plan) {
  static constexpr std::array kKinds = {"input", "literal", "output", "temporary at"};
  for (int i = 0; i < Count(plan.buffers); ++i) {
    const PlanBuffer& buffer = plan.buffers[i];
    const bool is_temporary = buffer.kind == PlanBuffer::Kind::kTemporary;
    stream << "b" << i << ": " << kKinds[static_cast<int>(buffer.kind)] << " "
           << (is_temporary ? buffer.arena_offset : buffer.index) << ", " << buffer.size_bytes
           << " bytes\n";
  }
  for (const Step& step : plan.steps) {
    std::visit([&](const auto& each) { Print(stream, each); }, step);
  }
  return stream;
}

}  // namespace gradwire
