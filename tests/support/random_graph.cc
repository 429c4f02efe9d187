#include "tests/support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/math.h"

namespace gradwire::test {
namespace {

using absl::StrCat;
using absl::Substitute;
using Texts = std::vector<std::string>;

constexpr int kMaxGraphRank = 5;

// A float tensor of the program.
struct Variable {
  std::string name;
  Shape shape;
  bool exact = false;  // Only copies of inputs' elements and of constants.

  int rank() const { return Count(shape); }
};

struct Proposal {
  std::string expression;
  bool exact = false;
};

// Each random choice is a statement of its own: the order of a call's arguments is the compiler's.
class Generator {
 public:
  Generator(uint64_t seed, const RandomGraphOptions& options) : random_(seed), options_(options) {}

  Call Generate() {
    variables_.push_back(NewFloat(FirstShape()));
    while (Count(variables_) <= options_.operations) TryToAdd(Propose(PickOperand()));
    const Variable& other = variables_[random_.Integer(1, Count(variables_) - 1)];
    const std::string last_term = Weighted(variables_.back());
    absl::StrAppend(&call_.text, "loss = ", last_term, " + ", Weighted(other), "\n");
    if (random_.Chance(0.5)) call_.outputs.push_back(other.name);
    return std::move(call_);
  }

 private:
  Shape FirstShape() {
    Shape shape(random_.Pick<int>({0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4}));
    auto room = static_cast<double>(options_.max_elements) / random_.Real(1, 3);
    for (int axis = 0; axis < Count(shape); ++axis) {
      const double share = axis + 1 == Count(shape) ? 1 : random_.Real(0, 0.8);
      int64_t size = std::max<int64_t>(static_cast<int64_t>(std::pow(room, share)), 1);
      if (size > 16 && random_.Chance(0.4)) size -= size % 16;
      room /= static_cast<double>(size);
      shape[axis] = random_.Chance(0.03) ? 0 : random_.Chance(0.06) ? 1 : size;
    }
    return Shuffled(shape);
  }

  Dims Shuffled(Dims dims) {
    for (int i = Count(dims) - 1; i > 0; --i) std::swap(dims[i], dims[random_.Integer(0, i)]);
    return dims;
  }

  Dims ShuffledAxes(const Variable& x) {
    Dims axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    return Shuffled(axes);
  }

  int PickAxis(const Variable& x) { return static_cast<int>(random_.Integer(0, x.rank() - 1)); }

  std::string Bind(HostTensor tensor) {
    std::string name = StrCat("t", call_.tensors.size());
    call_.tensors[name] = std::move(tensor);
    return name;
  }

  Variable NewFloat(const Shape& shape) {
    DType dtype = options_.float64_only ? DType::kFloat64 : DType::kFloat32;
    if (!options_.float64_only && random_.Chance(0.15)) {
      dtype = random_.Pick<DType>({DType::kFloat16, DType::kBFloat16, DType::kFloat64});
    }
    call_.by.push_back(Bind(random_.Tensor(dtype, shape)));
    return {call_.by.back(), shape, true};
  }

  // Into an axis of `size` >= 1, with negative and repeated ones.
  std::string NewIndices(const Shape& shape, int64_t size) {
    const auto dtype = random_.Pick<DType>({DType::kInt32, DType::kInt64});
    const auto limit = static_cast<double>(size);
    return Bind(random_.Tensor(dtype, shape, -limit, limit - 1));
  }

  // A shape that broadcasts to `shape`.
  Shape Thinned(Shape shape) {
    if (random_.Chance(0.4)) return shape;
    for (int64_t& size : shape) size = random_.Chance(0.4) ? 1 : size;
    shape.erase(shape.begin(), shape.begin() + random_.Integer(0, Count(shape) / 2));
    return shape;
  }

  Variable PickOperand() {
    return random_.Chance(0.7) ? variables_.back() : random_.Pick(variables_);
  }

  // Something that broadcasts with `x`: often an earlier value, so that values are shared.
  Variable PickPartner(const Variable& x, bool exact) {
    std::vector<Variable> fitting;
    for (const Variable& other : variables_) {
      if (BroadcastShapes(x.shape, other.shape) && (other.exact || !exact))
        fitting.push_back(other);
    }
    if (!fitting.empty() && random_.Chance(0.5)) return random_.Pick(fitting);
    Shape shape = Thinned(x.shape);
    if (Count(shape) == x.rank() && random_.Chance(0.15)) {
      shape.insert(shape.begin(), random_.Integer(1, 5));
    }
    return NewFloat(shape);
  }

  Proposal Propose(const Variable& x) {
    using Proposer = Proposal (Generator::*)(const Variable&);
    std::vector<Proposer> proposers = {&Generator::Map, &Generator::Map, &Generator::Zip,
                                       &Generator::Zip, &Generator::Zip, &Generator::Mix};
    if (x.exact) proposers.insert(proposers.end(), 2, &Generator::Kink);
    if (x.rank() > 0) {
      proposers.insert(proposers.end(), {&Generator::Reduce, &Generator::Reduce, &Generator::View,
                                         &Generator::View, &Generator::Join, &Generator::Multiply});
    }
    if (x.rank() > 0 && ElementCount(x.shape) > 0) {
      proposers.insert(proposers.end(),
                       {&Generator::Normalise, &Generator::Gather, &Generator::Update});
    }
    return (this->*random_.Pick(proposers))(x);
  }

  Proposal Map(const Variable& x) {
    const auto form = random_.Pick<std::string>(
        {"tanh($0)", "sin($0)", "cos($0)", "sigmoid($0)", "softplus($0) - 0.5", "gelu($0)",
         "silu($0)", "erf($0)", "atan($0)", "exp(-$0 * $0)", "log1p($0 ** 2)",
         "sqrt(1 + $0 * $0) - 1", "rsqrt(2 + sin($0))", "0.5 - $0", "expm1(0.5 * tanh($0))",
         "(1.5 + cos($0)) ** -0.7"});
    return {Substitute(form, x.name)};
  }

  Proposal Zip(const Variable& x) {
    const Variable y = PickPartner(x, false);
    const auto form =
        random_.Pick<std::string>({"0.6 * ($0 + $1)", "0.5 * $1 - $0 * 0.75", "$0 * $1",
                                   "$0 / (1 + $1 * $1)", "logaddexp($0, $1) - 0.7"});
    return {Substitute(form, x.name, y.name)};
  }

  // With integers and bools.
  Proposal Mix(const Variable& x) {
    const auto dtype =
        random_.Pick<DType>({DType::kBool, DType::kUInt8, DType::kInt32, DType::kInt64});
    const std::string other = Bind(random_.Tensor(dtype, Thinned(x.shape)));
    const auto form = random_.Pick<std::string>({"$0 * $1 * 0.25", "($0 + $1 % 3) / 2",
                                                 "where($1 > 0, $0, -0.5 * $0)",
                                                 "$0 * (($1 * 37 + 5) // 4 % 3 - ($1 == 1)) / 3",
                                                 "where(($1 != 2) & ~($1 < 1), 0.25, $0)"});
    return {Substitute(form, x.name, other)};
  }

  Proposal Kink(const Variable& x) {
    const Variable y = PickPartner(x, true);
    Texts forms = {"relu($0)",        "abs($0)",         "clip($0, -0.5, 0.25)",
                   "maximum($0, $1)", "minimum($0, $1)", "where($0 < $1, -$1, $0)"};
    if (x.rank() > 0 && ElementCount(x.shape) > 0) {
      const int axis = PickAxis(x);
      forms.insert(forms.end(),
                   {StrCat("max($0, axis=", axis, ")"), "max($0)",
                    StrCat("min($0, axis=", axis, ", keepdims=True)"),
                    Substitute("take_along_axis($$0, argmax($$0, $0, keepdims=True), $0)", axis)});
    }
    return {Substitute(random_.Pick(forms), x.name, y.name), true};
  }

  Proposal Reduce(const Variable& x) {
    Dims axes = ShuffledAxes(x);
    axes.resize(random_.Chance(0.7) ? 1 : random_.Integer(1, x.rank()));
    int64_t count = 1;
    for (const int64_t axis : axes) count *= x.shape[axis];
    Texts forms = {"tanh(sum($0, $1) / sqrt($2))", "sum($0, $1) / $2"};
    if (count < 100) forms.emplace_back("prod(1 + $0 / (2 * $2), $1)");
    if (count > 0)
      forms.insert(forms.end(), {"mean($0, $1)", "var($0, $1)", "logsumexp($0, $1) - log($2)"});
    if (count > 0 && x.exact) forms.emplace_back("norm($0, $1) / sqrt($2)");
    const std::string over =
        StrCat("axis=", ShapeToString(axes), random_.Chance(0.6) ? ", keepdims=True" : "");
    return {Substitute(random_.Pick(forms), x.name, over, std::max<int64_t>(count, 1))};
  }

  Proposal Normalise(const Variable& x) {
    const int axis = random_.Chance(0.6) ? -1 : PickAxis(x);
    const auto form = random_.Pick<std::string>(
        {"softmax($0, $1) * $0.shape[$1] - 1", "log_softmax($0, $1) + log($0.shape[$1])",
         "($0 - mean($0, $1, keepdims=True)) * rsqrt(var($0, $1, keepdims=True) + 1)"});
    return {Substitute(form, x.name, axis)};
  }

  std::string RandomSlice(int64_t size) {
    if (random_.Chance(0.4)) return ":";
    if (size > 0 && random_.Chance(0.2)) return StrCat(random_.Integer(-size, size - 1));
    const int64_t start = random_.Integer(0, size / 3);
    const int64_t stop = size - random_.Integer(0, size / 3);
    const auto form = random_.Pick<std::string>({"$0:$1", "$0:$1", "$0::2", "::-1", "$1:$0:-3"});
    return Substitute(form, start, stop);
  }

  std::string RandomSlices(const Variable& x) {
    Texts items;
    for (const int64_t size : x.shape) items.push_back(RandomSlice(size));
    return absl::StrJoin(items, ", ");
  }

  Proposal View(const Variable& x) {
    const int axis = PickAxis(x);
    const int64_t count = random_.Integer(1, 3);
    const Texts forms = {StrCat("transpose($0, ", ShapeToString(ShuffledAxes(x)), ")"),
                         StrCat("reshape($0, ", ShapeToString(Shuffled(x.shape)), ")"),
                         StrCat("$0[", RandomSlices(x), "]"),
                         "$0.T",
                         "reshape($0, ($0.size // max($0.shape[-1], 1), $0.shape[-1]))",
                         "flip($0, $1)",
                         "repeat($0, $2, axis=$1)",
                         "tile($0, ($2, 1))",
                         "expand_dims($0, $1)"};
    return {Substitute(random_.Pick(forms), x.name, axis, count), x.exact};
  }

  Proposal Join(const Variable& x) {
    const int axis = PickAxis(x);
    Shape shape = x.shape;
    shape[axis] = random_.Integer(0, 5);
    if (random_.Chance(0.4)) {
      return {Substitute("concat([$0, $1], axis=$2)", x.name, NewFloat(shape).name, axis), x.exact};
    }
    Texts forms = {"stack([$0, -$0], axis=$1)", "roll($0, 3, axis=$1)", "tril($0, 1)",
                   "pad($0, (1, 0), constant_values=0.5)"};
    if (ElementCount(x.shape) > 0) forms.emplace_back("pad($0, (0, 2), mode='reflect')");
    return {Substitute(random_.Pick(forms), x.name, axis), x.exact};
  }

  Proposal Multiply(const Variable& x) {
    const int64_t inner = x.shape.back();
    Shape shape = {inner, random_.Integer(1, std::min<int64_t>(inner + 3, 70))};
    if (x.rank() > 2 && random_.Chance(0.6)) shape.insert(shape.begin(), x.shape[x.rank() - 3]);
    if (random_.Chance(0.15) || ElementCount(shape) > 4 * options_.max_elements) shape = {inner};
    const bool transposed = Count(shape) > 1 && random_.Chance(0.3);
    if (transposed) std::swap(shape.back(), shape[shape.size() - 2]);
    return {Substitute("tanh($0 @ $1$2 / sqrt($3))", x.name, NewFloat(shape).name,
                       transposed ? ".mT" : "", inner + 1)};
  }

  // Whole slices up to `axis`, and then an index tensor of `shape`.
  std::string IndexAlong(const Variable& x, int axis, const Shape& shape) {
    Texts items(axis, ":");
    items.push_back(NewIndices(shape, x.shape[axis]));
    return absl::StrJoin(items, ", ");
  }

  Proposal Gather(const Variable& x) {
    const int axis = PickAxis(x);
    const int64_t count = random_.Integer(0, x.shape[axis] + 2);
    if (x.rank() == 2 && random_.Chance(0.5)) {
      const bool pick = random_.Chance(0.5);
      const std::string labels = NewIndices({x.shape[0]}, x.shape[1]);
      if (pick) return {Substitute("$0[arange(len($0)), $1]", x.name, labels), x.exact};
      return {Substitute("cross_entropy($0, $1) - log($0.shape[1])", x.name, labels)};
    }
    if (random_.Chance(0.3)) {
      Shape shape = x.shape;
      shape[axis] = random_.Chance(0.5) ? 1 : count;
      return {
          Substitute("take_along_axis($0, $1, $2)", x.name, NewIndices(shape, x.shape[axis]), axis),
          x.exact};
    }
    const Shape shape = random_.Chance(0.7) ? Shape{count} : Shape{count / 2, 2};
    return {StrCat(x.name, "[", IndexAlong(x, axis, shape), "]"), x.exact};
  }

  Proposal Update(const Variable& x) {
    const std::string method =
        random_.Pick(x.exact ? Texts{"set", "add", "max", "min"} : Texts{"set", "add"});
    const bool exact = x.exact && method != "add";
    if (random_.Chance(0.3)) {
      return {Substitute("$0.at[$1].$2(-$0[$1])", x.name, RandomSlices(x), method), exact};
    }
    const int axis = PickAxis(x);
    Shape shape = x.shape;
    shape[axis] = random_.Integer(0, x.shape[axis] + 2);
    const std::string index = IndexAlong(x, axis, {shape[axis]});
    const std::string values = NewFloat(Thinned(shape)).name;
    return {Substitute("$0.at[$1].$2($3)", x.name, index, method, values), exact};
  }

  // Drops a proposal whose result is too large.
  void TryToAdd(const Proposal& proposal) {
    const std::string name = StrCat("v", variables_.size());
    const size_t kept_size = call_.text.size();
    absl::StrAppend(&call_.text, name, " = ", proposal.expression, "\n");
    call_.outputs = {name};
    const absl::StatusOr<Trace> trace = Unroll(call_);
    if (!trace.ok()) throw std::logic_error(StrCat(trace.status().message(), "\n", call_.text));
    call_.outputs = {"loss"};
    const Shape& shape = trace->outputs[0].shape();
    if (Count(shape) <= kMaxGraphRank && ElementCount(shape) <= options_.max_elements) {
      variables_.push_back({name, shape, proposal.exact});
    } else {
      call_.text.resize(kept_size);
    }
  }

  std::string Weighted(const Variable& x) {
    const DType dtype = options_.float64_only ? DType::kFloat64 : DType::kFloat32;
    return Substitute("sum($0 * $1) / sqrt($2)", x.name, Bind(random_.Tensor(dtype, x.shape)),
                      ElementCount(x.shape) + 1);
  }

  Random random_;
  RandomGraphOptions options_;
  Call call_;
  std::vector<Variable> variables_;
};

}  // namespace

Call RandomGraph(uint64_t seed, const RandomGraphOptions& options) {
  return Generator(seed, options).Generate();
}

}  // namespace gradwire::test
