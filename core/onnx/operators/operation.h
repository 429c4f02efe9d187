// What an operator's rule sees of its node. Rules report a model's mistakes with Fail.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/composites/elementwise.h"
#include "core/language/composites/tensor.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"
#include "core/language/runtime/context.h"
#include "core/onnx/model.h"

namespace gradwire::onnx {

using language::AllAxes;
using language::CheckAxes;
using language::CheckAxis;
using language::CheckShape;
using language::Fail;
using language::Joined;
using language::LastSizes;
using language::Tensor;
using Results = absl::InlinedVector<Tensor, 1>;

struct Operand {
  Tensor tensor;  // Never weak.
  std::optional<HostTensor> known;
  // Of a known float: whether it depends on a tensor that the call could differentiate by.
  bool follows_input = false;
};

struct Mode {
  std::optional<bool> training;  // The call's constant.
  bool is_from_pytorch = false;
};

Tensor Constant(Graph& graph, const HostTensor& tensor);
// Along one axis, with the others whole. `axis` is checked.
Tensor SliceAlong(const Tensor& x, int axis, int64_t start, int64_t step, int64_t count);
// With zeros added on each side, or for a negative width with elements taken away.
Tensor PadOrCrop(const Tensor& x, const Dims& before, const Dims& after);

class Operation {
 public:
  // How training moves a running statistic.
  struct Step {
    Tensor towards;
    double momentum = 0;  // The share that stays.
  };

  // Everything must outlive this. An omitted operand is null. `graph` is the operands' own.
  Operation(const ModelNode& node, absl::Span<const Operand* const> operands, const Mode& mode,
            language::Context& context, Graph& graph)
      : node_(node), operands_(operands), mode_(mode), context_(context), graph_(graph) {}

  Graph& graph() const { return graph_; }
  int opset() const { return node_.opset; }
  const Mode& mode() const { return mode_; }
  // Where an index that is out of range when the graph runs is reported.
  const std::string& place() const { return node_.label; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  // For a rule that loops over something that a model can make long.
  void Charge(int64_t steps) const { context_.Charge(steps); }

  bool Has(int operand) const;
  const Tensor& operator[](int operand) const { return At(operand).tensor; }
  std::optional<Tensor> Optional(int operand) const;
  std::vector<Tensor> All() const;

  // The contents of an operand with Role::kKnown, or of one that IsKnown.
  bool IsKnown(int operand) const;
  Dims KnownInts(int operand) const;
  std::vector<double> KnownReals(int operand) const;
  // The same, of an operand with one element.
  int64_t KnownInt(int operand) const;
  double KnownReal(int operand) const;

  // Attributes. One with no default is required.
  bool HasAttribute(const std::string& name) const { return node_.attributes.contains(name); }
  int64_t Int(const std::string& name, std::optional<int64_t> otherwise = std::nullopt) const;
  bool Flag(const std::string& name, bool otherwise = false) const;
  double Real(const std::string& name, std::optional<double> otherwise = std::nullopt) const;
  std::optional<Dims> Ints(const std::string& name) const;
  std::vector<double> Reals(const std::string& name) const;
  std::string Text(const std::string& name) const;
  std::vector<std::string> Texts(const std::string& name) const;
  const HostTensor& Stored(const std::string& name) const;
  DType Type(const std::string& name) const;
  // One of `options`, of which the first is the default.
  absl::string_view Choice(const std::string& name,
                           std::initializer_list<absl::string_view> options) const;
  // For what moved from an attribute to an operand in some opset.
  std::optional<Dims> IntsAt(int operand, const std::string& attribute) const;

  // A literal, which takes the type of the tensor that it meets.
  Tensor Number(double value) const { return language::Number(graph_, value); }
  Tensor Zero() const { return language::Number(graph_, false); }
  // Float32 numbers in [0, 1), from the call's seed.
  Tensor Uniform(const Shape& shape) const;

  void MoveStatistic(int operand, const Step& step) { moved_statistics_[operand] = step; }
  const std::map<int, Step>& moved_statistics() const { return moved_statistics_; }

 private:
  const Operand& At(int operand) const;
  const HostTensor& Known(int operand) const;
  void CheckOneElement(int operand) const;
  // Null where the node lacks it.
  template <typename Kind>
  const Kind* Find(const std::string& name, absl::string_view kind, bool is_required) const;

  const ModelNode& node_;
  const absl::Span<const Operand* const> operands_;
  const Mode& mode_;
  language::Context& context_;
  Graph& graph_;
  std::map<int, Step> moved_statistics_;
};

}  // namespace gradwire::onnx
