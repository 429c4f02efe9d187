// LSTM and GRU, unrolled over time. The inputs of all the steps go through one matmul.
#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/ascii.h"
#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/creation.h"
#include "core/language/composites/products.h"
#include "core/onnx/operators/activations.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;
using Activation = std::function<Tensor(const Tensor&)>;

enum RecurrentOperand : uint8_t { kX, kW, kR, kBias, kLengths, kFirstState, kPeepholes = 7 };

Tensor Plus(const Tensor& a, const Tensor& b) { return Binary(kAdd, a, b); }
Tensor Times(const Tensor& a, const Tensor& b) { return Binary(kMultiply, a, b); }
Tensor Through(const Tensor& x, const Tensor& weights) {
  return Matmul(x, SwapAxes(weights, 0, 1));
}

// Hands out the numbers of `activation_alpha` or `activation_beta` to the functions that take one.
class ActivationSettings {
 public:
  ActivationSettings(const Operation& op, const std::string& name) : numbers_(op.Reals(name)) {}

  double Next(double otherwise) { return next_ < numbers_.size() ? numbers_[next_++] : otherwise; }

 private:
  std::vector<double> numbers_;
  size_t next_ = 0;
};

Activation ActivationNamed(const Operation& op, const std::string& given,
                           ActivationSettings& alphas, ActivationSettings& betas) {
  const std::string name = absl::AsciiStrToLower(given);
  if (name == "sigmoid") return [](const Tensor& x) { return Unary(kSigmoid, x); };
  if (name == "tanh") return [](const Tensor& x) { return Unary(kTanh, x); };
  if (name == "relu") return [](const Tensor& x) { return Unary(kRelu, x); };
  if (name == "softsign") return Softsign;
  if (name == "softplus") return language::Softplus;
  if (name == "hardsigmoid") {
    return [alpha = alphas.Next(kHardSigmoidAlpha), beta = betas.Next(kHardSigmoidBeta)](
               const Tensor& x) { return HardSigmoid(x, alpha, beta); };
  }
  const Tensor alpha = op.Number(alphas.Next(name == "leakyrelu" ? kLeakyReluAlpha : 1));
  if (name == "leakyrelu") return [=](const Tensor& x) { return LeakyRelu(x, alpha); };
  if (name == "elu") return [=](const Tensor& x) { return Elu(x, alpha); };
  if (name == "thresholdedrelu") {
    return
        [=, zero = op.Zero()](const Tensor& x) { return Where(Binary(kLess, x, alpha), zero, x); };
  }
  const Tensor beta = op.Number(betas.Next(name == "affine" ? 0 : 1));
  if (name == "affine") return [=](const Tensor& x) { return Plus(Times(alpha, x), beta); };
  if (name == "scaledtanh") {
    return [=](const Tensor& x) { return Times(alpha, Unary(kTanh, Times(beta, x))); };
  }
  Fail("there is no activation ", language::Quote(given));
}

// One direction's weights, with the gates side by side, and its functions.
struct Cell {
  const Operation& op;
  int64_t hidden_size = 0;
  Tensor recurrence;
  Tensor recurrence_bias;
  std::optional<Tensor> peepholes;
  absl::Span<const Activation> activations;

  Tensor Gates(const Tensor& x, int axis, int64_t first, int64_t count = 1) const {
    return Narrow(x, axis, first * hidden_size, count * hidden_size);
  }

  Tensor Activate(int which, const Tensor& x) const {
    if (!op.HasAttribute("clip")) return activations[which](x);
    return activations[which](Clip(x, op.Number(-op.Real("clip")), op.Number(op.Real("clip"))));
  }

  // What the last hidden state gives to some gates.
  Tensor FromHidden(const Tensor& hidden, int64_t first, int64_t count) const {
    return Plus(Through(hidden, Gates(recurrence, 0, first, count)),
                Gates(recurrence_bias, 0, first, count));
  }
};

// The hidden state, and for an LSTM the cell's.
using State = Results;

State StepLstm(const Cell& cell, const Tensor& from_input, const State& last) {
  const Tensor sums = Plus(from_input, cell.FromHidden(last[0], 0, 4));
  const auto gate = [&](int position, const Tensor& peeped) {
    const Tensor sum = cell.Gates(sums, 1, position);
    if (!cell.peepholes) return cell.Activate(0, sum);
    return cell.Activate(0, Plus(sum, Times(cell.Gates(*cell.peepholes, 0, position), peeped)));
  };
  const Tensor input = gate(0, last[1]);
  const Tensor forget =
      cell.op.Flag("input_forget") ? input.With(1 - input.value) : gate(2, last[1]);
  const Tensor memory =
      Plus(Times(forget, last[1]), Times(input, cell.Activate(1, cell.Gates(sums, 1, 3))));
  return {Times(gate(1, memory), cell.activations[2](memory)), memory};
}

State StepGru(const Cell& cell, const Tensor& from_input, const State& last) {
  const Tensor& hidden = last[0];
  const bool resets_product = cell.op.Flag("linear_before_reset");
  const Tensor from_hidden = cell.FromHidden(hidden, 0, resets_product ? 3 : 2);
  const auto gate = [&](int position) {
    return cell.Activate(
        0, Plus(cell.Gates(from_input, 1, position), cell.Gates(from_hidden, 1, position)));
  };
  const Tensor update = gate(0);
  const Tensor recalled = resets_product ? Times(gate(1), cell.Gates(from_hidden, 1, 2))
                                         : cell.FromHidden(Times(gate(1), hidden), 2, 1);
  const Tensor candidate = cell.Activate(1, Plus(cell.Gates(from_input, 1, 2), recalled));
  return {Plus(Times(update.With(1 - update.value), candidate), Times(update, hidden))};
}

struct CellKind {
  int gate_count;
  int state_count;
  int activation_count;  // A sigmoid by default, and then tanh.
  State (*step)(const Cell&, const Tensor&, const State&);
};

class Recurrence {
 public:
  Recurrence(const Operation& op, const CellKind& kind)
      : op_(op),
        kind_(kind),
        direction_(op.Choice("direction", {"forward", "reverse", "bidirectional"})),
        direction_count_(direction_ == "bidirectional" ? 2 : 1) {
    if (op[kX].rank() != 3 || op[kR].rank() != 3 || !IsFloat(op[kX].dtype)) {
      Fail("expected floats with three axes as X and R");
    }
    x_ = InLayout(op[kX]);
    hidden_size_ = op[kR].shape()[2];
    if (op.Int("hidden_size", hidden_size_) != hidden_size_) Fail("hidden_size is not that of R");
    ReadActivations();
  }

  Results Run() const {
    std::vector<std::vector<Tensor>> by_output(1 + kind_.state_count);
    for (int direction = 0; direction < direction_count_; ++direction) {
      const Results own = RunDirection(direction);
      for (int i = 0; i < Count(own); ++i) by_output[i].push_back(own[i]);
    }
    const Tensor y = language::Stack(by_output[0], 1);
    Results results = {op_.Flag("layout") ? Transpose(y, Dims{2, 0, 1, 3}) : y};
    for (int i = 1; i <= kind_.state_count; ++i) {
      results.push_back(InLayout(language::Stack(by_output[i], 0)));
    }
    return results;
  }

 private:
  int64_t batch() const { return x_.shape()[1]; }
  Tensor InLayout(const Tensor& x) const { return op_.Flag("layout") ? SwapAxes(x, 0, 1) : x; }
  Tensor Zeros(const Shape& shape) const { return Filled(shape, op_.Zero(), TypeOf(x_)); }

  void ReadActivations() {
    std::vector<std::string> names = op_.Texts("activations");
    const int count = kind_.activation_count * direction_count_;
    if (!names.empty() && Count(names) != count) Fail("expected ", count, " activations");
    while (Count(names) < count) {
      names.emplace_back(Count(names) % kind_.activation_count == 0 ? "Sigmoid" : "Tanh");
    }
    ActivationSettings alphas(op_, "activation_alpha");
    ActivationSettings betas(op_, "activation_beta");
    for (const std::string& name : names) {
      activations_.push_back(ActivationNamed(op_, name, alphas, betas));
    }
  }

  // One direction's part of an operand, which has `shape`. Zeros where there is no such operand.
  Tensor Part(int operand, int direction, const Shape& shape) const {
    if (!op_.Has(operand)) return Zeros(shape);
    const bool is_state = operand >= kFirstState && operand < kPeepholes;
    const Tensor whole = is_state ? InLayout(op_[operand]) : op_[operand];
    if (const Shape wanted = Joined({{direction_count_}, shape}); whole.shape() != wanted) {
      Fail("expected shape ", ShapeToString(wanted), " as input ", operand + 1);
    }
    return Reshape(Narrow(whole, 0, direction, 1), shape);
  }

  // All the steps' hidden states, and then the last state.
  Results RunDirection(int direction) const {
    const int64_t width = kind_.gate_count * hidden_size_;
    const Tensor biases = Part(kBias, direction, {2 * width});
    Cell cell = {.op = op_,
                 .hidden_size = hidden_size_,
                 .recurrence = Part(kR, direction, {width, hidden_size_}),
                 .recurrence_bias = Narrow(biases, 0, width, width),
                 .activations =
                     absl::MakeConstSpan(activations_).subspan(direction * kind_.activation_count)};
    if (op_.Has(kPeepholes)) cell.peepholes = Part(kPeepholes, direction, {3 * hidden_size_});
    const Tensor from_inputs =
        Plus(Through(x_, Part(kW, direction, {width, x_.shape()[2]})), Narrow(biases, 0, 0, width));
    State state;
    for (int i = 0; i < kind_.state_count; ++i) {
      state.push_back(Part(kFirstState + i, direction, {batch(), hidden_size_}));
    }

    const int64_t steps = x_.shape()[0];
    const bool is_reverse = direction == 1 || direction_ == "reverse";
    std::vector<Tensor> outputs;
    for (int64_t i = 0; i < steps; ++i) {
      op_.Charge(1);
      const int64_t time = is_reverse ? steps - 1 - i : i;
      const Tensor from_input = Reshape(Narrow(from_inputs, 0, time, 1), {batch(), width});
      outputs.push_back(Advance(state, kind_.step(cell, from_input, state), time));
    }
    if (is_reverse) std::reverse(outputs.begin(), outputs.end());
    state.insert(state.begin(),
                 steps > 0 ? language::Stack(outputs, 0) : Zeros({0, batch(), hidden_size_}));
    return state;
  }

  // A sequence that has ended keeps its state, and gives zeros.
  Tensor Advance(State& state, const State& next, int64_t time) const {
    if (!op_.Has(kLengths)) return (state = next)[0];
    const Tensor is_running =
        Binary(kLess, language::Number(op_.graph(), time), Reshape(op_[kLengths], {batch(), 1}));
    for (int i = 0; i < Count(state); ++i) state[i] = Where(is_running, next[i], state[i]);
    return Where(is_running, next[0], op_.Zero());
  }

  const Operation& op_;
  const CellKind& kind_;
  const absl::string_view direction_;
  const int direction_count_;
  Tensor x_;  // (time, batch, features)
  int64_t hidden_size_ = 0;
  std::vector<Activation> activations_;
};

constexpr CellKind kGru = {
    .gate_count = 3, .state_count = 1, .activation_count = 2, .step = StepGru};
constexpr CellKind kLstm = {
    .gate_count = 4, .state_count = 2, .activation_count = 3, .step = StepLstm};

constexpr auto kRecurrentRows = std::to_array<Operator>({
    {"GRU", 7, "xxx|xxx",
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset",
     [](Operation& op) { return Recurrence(op, kGru).Run(); }},
    {"LSTM", 7, "xxx|xxxxx",
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     [](Operation& op) { return Recurrence(op, kLstm).Run(); }},
});

}  // namespace

absl::Span<const Operator> RecurrentOperators() { return kRecurrentRows; }

}  // namespace gradwire::onnx
