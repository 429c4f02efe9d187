#include "core/reference/evaluate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/math.h"
#include "core/reference/array.h"
#include "core/reference/scalars.h"

namespace gradwire::reference {
namespace {

using Operands = std::vector<const Array*>;

// Where the points of one shape lie in an array of another.
struct Layout {
  int64_t offset = 0;
  Dims strides;
};

// Calls visit(number, position) for each point of `shape`, numbered in row-major order.
template <typename Visit>
void ForEachPoint(const Shape& shape, const Layout& layout, const Visit& visit) {
  Dims point(shape.size(), 0);
  int64_t position = layout.offset;
  for (int64_t number = 0, count = ElementCount(shape); number < count; ++number) {
    visit(number, position);
    for (int axis = Count(shape) - 1; axis >= 0; --axis) {
      position += layout.strides[axis];
      if (++point[axis] < shape[axis]) break;
      position -= layout.strides[axis] * shape[axis];
      point[axis] = 0;
    }
  }
}

// All the points along an axis of size 1 share its one element.
Layout BroadcastLayout(const Shape& shape) {
  Layout layout{.strides = RowMajorStrides(shape)};
  for (int axis = 0; axis < Count(shape); ++axis) {
    if (shape[axis] == 1) layout.strides[axis] = 0;
  }
  return layout;
}

Layout WindowLayout(const Shape& shape, const Window& window) {
  Layout layout{.strides = RowMajorStrides(shape)};
  for (int axis = 0; axis < Count(shape); ++axis) {
    layout.offset += window.starts[axis] * layout.strides[axis];
    layout.strides[axis] *= window.steps[axis];
  }
  return layout;
}

Layout TransposeLayout(const Shape& shape, const Dims& permutation) {
  const Dims strides = RowMajorStrides(shape);
  Layout layout;
  for (const int64_t axis : permutation) layout.strides.push_back(strides[axis]);
  return layout;
}

Array FromHost(const HostTensor& tensor) {
  if (IsFloat(tensor.type.dtype)) return {.type = tensor.type, .reals = tensor.ToDoubles()};
  return {.type = tensor.type, .integers = tensor.ToIntegers()};
}

HostTensor ToHost(const Array& array) {
  return array.is_real() ? HostTensor::FromDoubles(array.type, array.reals)
                         : HostTensor::FromIntegers(array.type, array.integers);
}

Array Filled(const TensorType& type, Scalar scalar) {
  Array result = Array::Zeros(type);
  for (double& element : result.reals) element = scalar.real();
  for (int64_t& element : result.integers) element = scalar.integer();
  return result;
}

Array Iota(const TensorType& type) {
  Array result = Array::Zeros(type);
  for (int64_t i = 0; i < std::ssize(result.integers); ++i) result.integers[i] = i;
  return result;
}

Array View(const TensorType& type, const Array& x, const Layout& layout) {
  Array result = Array::Zeros(type);
  ForEachPoint(type.shape, layout, [&](int64_t to, int64_t from) { result.Copy(to, x, from); });
  return result;
}

// result[to] = op(result[to], x[from])
void Combine(Elementwise op, Array& result, int64_t to, const Array& x, int64_t from) {
  if (result.is_real()) {
    result.reals[to] = RealFunction(op, result.reals[to], x.reals[from]);
  } else {
    result.integers[to] =
        IntegerFunction(op, result.type.dtype, result.integers[to], x.integers[from]);
  }
}

Array Cast(const TensorType& type, const Array& x) {
  Array result = Array::Zeros(type);
  // Widening keeps the digits that the narrower type would not have had.
  const bool widens = SizeBytes(type.dtype) > SizeBytes(x.type.dtype);
  for (size_t i = 0; i < result.reals.size(); ++i) {
    result.reals[i] = !x.is_real() ? RoundTo(type.dtype, x.integers[i])
                      : widens     ? x.reals[i]
                                   : RoundTo(type.dtype, x.reals[i]);
  }
  for (size_t i = 0; i < result.integers.size(); ++i) {
    result.integers[i] =
        x.is_real() ? TruncateTo(type.dtype, x.reals[i]) : WrapTo(type.dtype, x.integers[i]);
  }
  return result;
}

template <typename Number>
bool Compare(Elementwise op, Number a, Number b) {
  if (op == Elementwise::kEqual) return a == b;
  if (op == Elementwise::kNotEqual) return a != b;
  return op == Elementwise::kLess ? a < b : a <= b;
}

Array CheckIndices(const Graph& graph, const Node& node, const Operands& operands) {
  Array result = *operands[0];
  for (size_t i = 0; i < result.integers.size(); ++i) {
    int64_t& index = result.integers[i];
    const int64_t size = operands[1]->integers[i];
    if (index < -size || index >= size) {
      const IndexFault fault{node.index, index, operands[2]->integers[i]};
      throw GraphError(IndexFaultError(fault, graph.index_sites()));
    }
    if (index < 0) index += size;
  }
  return result;
}

Array Map(const Graph& graph, const Node& node, const Operands& operands) {
  const Elementwise op = node.elementwise;
  const Array& a = *operands.front();
  const Array& b = *operands.back();
  if (op == Elementwise::kCast) return Cast(node.type, a);
  if (op == Elementwise::kCheckIndex) return CheckIndices(graph, node, operands);
  Array result = Array::Zeros(node.type);
  for (int64_t i = 0, count = result.size(); i < count; ++i) {
    if (op == Elementwise::kSelect) {
      result.Copy(i, a.integers[i] != 0 ? *operands[1] : b, i);
    } else if (op == Elementwise::kUniform) {
      result.reals[i] = UniformAt(node.type.dtype, a.integers[i], b.integers[i]);
    } else if (IsComparison(op)) {
      const bool holds = a.is_real() ? Compare(op, a.reals[i], b.reals[i])
                                     : Compare(op, a.integers[i], b.integers[i]);
      result.integers[i] = holds ? 1 : 0;
    } else {
      result.Copy(i, a, i);
      Combine(op, result, i, b, i);
    }
  }
  return result;
}

Array Assemble(const Node& node, const Operands& pieces) {
  Array result = Array::Zeros(node.type);
  std::vector<bool> written(result.size());  // The first piece is copied, so that -0 stays -0.
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Layout layout = WindowLayout(node.type.shape, node.windows[i]);
    ForEachPoint(pieces[i]->type.shape, layout, [&](int64_t from, int64_t to) {
      if (written[to]) return Combine(Elementwise::kAdd, result, to, *pieces[i], from);
      result.Copy(to, *pieces[i], from);
      written[to] = true;
    });
  }
  return result;
}

Array Reduce(const Node& node, const Array& x) {
  Array result = Filled(node.type, Scalar::Identity(node.combiner, node.type.dtype));
  const Elementwise op = ElementwiseOf(node.combiner);
  ForEachPoint(x.type.shape, BroadcastLayout(node.type.shape),
               [&](int64_t from, int64_t to) { Combine(op, result, to, x, from); });
  return result;
}

// Calls visit(position among the selected rows, position in the table) for each element selected.
template <typename Visit>
void ForEachSelected(const Array& table, const Array& index, const Visit& visit) {
  const int64_t row_size = RowMajorStrides(table.type.shape)[0];
  int64_t selected = 0;
  for (const int64_t row : index.integers) {
    if (row < 0 || row >= table.type.shape[0]) {
      throw GraphError(absl::InternalError("an unchecked index is out of range"));
    }
    for (int64_t i = 0; i < row_size; ++i) visit(selected++, row * row_size + i);
  }
}

Array Gather(const Node& node, const Array& table, const Array& index) {
  Array result = Array::Zeros(node.type);
  ForEachSelected(table, index, [&](int64_t to, int64_t from) { result.Copy(to, table, from); });
  return result;
}

Array Scatter(const Node& node, Array result, const Array& index, const Array& updates) {
  const Elementwise op = ElementwiseOf(node.combiner);
  ForEachSelected(result, index,
                  [&](int64_t from, int64_t to) { Combine(op, result, to, updates, from); });
  return result;
}

Array Matmul(const Node& node, const Array& a, const Array& b) {
  Array result = Array::Zeros(node.type);
  if (result.size() == 0) return result;
  const int64_t rows = a.type.shape[a.type.shape.size() - 2];
  const int64_t inner = a.type.shape.back();
  const int64_t columns = b.type.shape.back();
  // `row` counts through all the matrices of the batch.
  for (int64_t row = 0, all_rows = result.size() / columns; row < all_rows; ++row) {
    for (int64_t k = 0; k < inner; ++k) {
      for (int64_t column = 0; column < columns; ++column) {
        result.reals[row * columns + column] +=
            a.reals[row * inner + k] * b.reals[(row / rows * inner + k) * columns + column];
      }
    }
  }
  return result;
}

Array EvaluateNode(const Graph& graph, const Node& node, const Operands& operands,
                   absl::Span<const HostTensor> inputs) {
  const TensorType& type = node.type;
  const auto shape = [&]() -> const Shape& { return operands[0]->type.shape; };
  switch (node.op) {
    case Op::kInput: return FromHost(inputs[node.index]);
    case Op::kLiteral: return FromHost(graph.literals()[node.index]);
    case Op::kFull: return Filled(type, node.scalar);
    case Op::kIota: return Iota(type);
    case Op::kElementwise: return Map(graph, node, operands);
    case Op::kBroadcast: return View(type, *operands[0], BroadcastLayout(shape()));
    case Op::kReshape: return {type, operands[0]->reals, operands[0]->integers};
    case Op::kTranspose: return View(type, *operands[0], TransposeLayout(shape(), node.axes));
    case Op::kSlice: return View(type, *operands[0], WindowLayout(shape(), node.windows[0]));
    case Op::kAssemble: return Assemble(node, operands);
    case Op::kReduce: return Reduce(node, *operands[0]);
    case Op::kGather: return Gather(node, *operands[0], *operands[1]);
    case Op::kScatter: return Scatter(node, *operands[0], *operands[1], *operands[2]);
    case Op::kMatmul: break;
    case Op::kRestride:
    case Op::kAddProduct:
      throw GraphError(absl::InternalError("the reference takes no compiled graph"));
  }
  return Matmul(node, *operands[0], *operands[1]);
}

bool InputsMatch(const Graph& graph, absl::Span<const HostTensor> inputs) {
  return std::equal(inputs.begin(), inputs.end(), graph.inputs().begin(), graph.inputs().end(),
                    [](const HostTensor& input, const TensorType& type) {
                      return input.type == type && std::ssize(input.bytes) == type.size_bytes();
                    });
}

// How often each node's value will be read.
std::vector<int> CountUses(const Graph& graph, absl::Span<const Value> outputs) {
  std::vector<int> uses(graph.size());
  for (const Value output : outputs) ++uses[output.id()];
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (uses[id] == 0) continue;
    for (const NodeId operand : graph.node(id).operands) ++uses[operand];
  }
  return uses;
}

}  // namespace

absl::StatusOr<std::vector<HostTensor>> Evaluate(const Graph& graph,
                                                 absl::Span<const Value> outputs,
                                                 absl::Span<const HostTensor> inputs) {
  if (!InputsMatch(graph, inputs)) return absl::InternalError("the inputs don't match the graph's");
  return CatchErrors([&]() -> absl::StatusOr<std::vector<HostTensor>> {
    std::vector<int> uses = CountUses(graph, outputs);
    std::vector<std::optional<Array>> values(graph.size());
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (uses[id] == 0) continue;
      const Node& node = graph.node(id);
      Operands operands;
      for (const NodeId operand : node.operands) operands.push_back(&*values[operand]);
      values[id] = EvaluateNode(graph, node, operands, inputs);
      for (const NodeId operand : node.operands) {
        if (--uses[operand] == 0) values[operand].reset();
      }
    }
    std::vector<HostTensor> results;
    for (const Value output : outputs) results.push_back(ToHost(*values[output.id()]));
    return results;
  });
}

}  // namespace gradwire::reference
