// Every function's value and gradient.
#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

Tensors Operands(DType real = DType::kFloat64) {
  return {{"v", MakeVector(real, {0.25, -0.5, 0.75})},
          {"p", MakeVector(real, {0.5, 1.5, 2.25})},
          {"m", MakeTensor(real, {2, 3}, {1, -2, 3.5, 0.5, 4, -1.5})},
          {"i", MakeVector(DType::kInt64, {2, 0, 2})},
          {"k", MakeVector(DType::kInt32, {1, -1})}};
}

struct Example {
  const char* expression;
  const char* value;  // What NumPy gives, or SciPy or PyTorch for a function that it lacks.

  std::string text() const { return std::string("y = ") + expression; }
};

constexpr auto kExamples = std::to_array<Example>({
    // Elementwise
    {"abs(v)", "[0.25, 0.5, 0.75]"},
    {"absolute(-k)", "[1, 1]"},
    {"sign(v)", "[1., -1., 1.]"},
    {"negative(v)", "[-0.25, 0.5, -0.75]"},
    {"exp(v)", "[1.284025417, 0.6065306597, 2.117000017]"},
    {"expm1(v)", "[0.2840254167, -0.3934693403, 1.117000017]"},
    {"log(p)", "[-0.6931471806, 0.4054651081, 0.8109302162]"},
    {"log1p(v)", "[0.2231435513, -0.6931471806, 0.5596157879]"},
    {"log2(p)", "[-1., 0.5849625007, 1.169925001]"},
    {"sqrt(p)", "[0.7071067812, 1.224744871, 1.5]"},
    {"rsqrt(p)", "[1.414213562, 0.8164965809, 0.6666666667]"},
    {"square(v)", "[0.0625, 0.25, 0.5625]"},
    {"reciprocal(v)", "[4., -2., 1.333333333]"},
    {"sin(v)", "[0.2474039593, -0.4794255386, 0.68163876]"},
    {"cos(v)", "[0.9689124217, 0.8775825619, 0.7316888689]"},
    {"tan(v)", "[0.2553419212, -0.5463024898, 0.9315964599]"},
    {"asin(v)", "[0.2526802551, -0.5235987756, 0.848062079]"},
    {"arcsin(v[0])", "0.2526802551"},
    {"acos(v)", "[1.318116072, 2.094395102, 0.7227342478]"},
    {"arccos(v[0])", "1.318116072"},
    {"atan(v)", "[0.2449786631, -0.463647609, 0.6435011088]"},
    {"arctan(v[0])", "0.2449786631"},
    {"sinh(v)", "[0.2526123168, -0.5210953055, 0.8223167319]"},
    {"cosh(v)", "[1.0314131, 1.127625965, 1.294683285]"},
    {"tanh(v)", "[0.2449186624, -0.4621171573, 0.6351489524]"},
    {"asinh(v)", "[0.2474664615, -0.4812118251, 0.6931471806]"},
    {"arcsinh(v[0])", "0.2474664615"},
    {"acosh(1 + p)", "[0.9624236501, 1.566799237, 1.847246086]"},
    {"arccosh(p[1])", "0.9624236501"},
    {"atanh(v)", "[0.2554128119, -0.5493061443, 0.9729550745]"},
    {"arctanh(v[0])", "0.2554128119"},
    {"erf(v)", "[0.2763263902, -0.5204998778, 0.7111556337]"},
    {"lgamma(p)", "[0.5723649429, -0.1207822376, 0.1248717149]"},
    {"lgamma(v - 3)", "[0.004487897536, -1.309006685, 0.555501545]"},
    {"floor(v)", "[0., -1., 0.]"},
    {"ceil(v)", "[1., 0., 1.]"},
    {"round(3 * v + 0.1)", "[1., -1., 2.]"},
    {"around(v / 3, 2)", "[0.08, -0.17, 0.25]"},
    {"round(i * 17, -1)", "[30, 0, 30]"},
    {"isnan(log(v))", "[False, True, False]"},
    {"isinf(1 / i)", "[False, True, False]"},
    {"isfinite(log(v + 0.5))", "[True, False, True]"},
    {"maximum(m, v)", "[[1., -0.5, 3.5], [0.5, 4., 0.75]]"},
    {"minimum(m, v)", "[[0.25, -2., 0.75], [0.25, -0.5, -1.5]]"},
    {"atan2(v, m[0])", "[0.2449786631, -2.89661399, 0.2110933332]"},
    {"arctan2(v[1], -1)", "-2.677945045"},
    {"logaddexp(v, p)", "[1.07593942, 1.626928011, 2.451413278]"},
    {"add(v, [1, 2, 3])", "[1.25, 1.5, 3.75]"},
    {"subtract(1, v)", "[0.75, 1.5, 0.25]"},
    {"multiply(m, v)", "[[0.25, 1., 2.625], [0.125, -2., -1.125]]"},
    {"divide(v, p)", "[0.5, -0.3333333333, 0.3333333333]"},
    {"floor_divide(p, -0.4)", "[-2., -4., -6.]"},
    {"mod(p, v + 0.11)", "[0.14, -0.06, 0.53]"},
    {"remainder(k, 3)", "[1, 2]"},
    {"pow(p, v)", "[0.8408964153, 0.8164965809, 1.837117307]"},
    {"power(2, i)", "[4, 1, 4]"},
    {"v ** 2 + v ** 3 + v ** 4 + v ** 5", "[0.0830078125, 0.15625, 1.538085938]"},
    {"p ** 0.5 + p ** -0.5 + p ** -1 + p ** -2", "[8.121320344, 3.152352563, 2.808641975]"},
    {"2 ** v + v ** 1 + v ** 0", "[2.439207115, 1.207106781, 3.431792831]"},
    {"logical_and(i, v > 0)", "[True, False, True]"},
    {"logical_or(i, False)", "[True, False, True]"},
    {"logical_not(i)", "[False, True, False]"},
    {"(v > 0) & ~(p >= 1.5) | (v <= -0.5)", "[True, True, False]"},
    {"where(v > 0, p, m)", "[[0.5, -2., 2.25], [0.5, 4., 2.25]]"},
    {"clip(m, -1, p + 0.1)", "[[0.6, -1., 2.35], [0.5, 1.6, -1.]]"},
    {"clip(v, max=0)", "[0., -0.5, 0.]"},
    {"astype(m, int32)", "[[1, -2, 3], [0, 4, -1]]"},
    // Activation
    {"relu(v)", "[0.25, 0., 0.75]"},
    {"leaky_relu(v)", "[0.25, -0.005, 0.75]"},
    {"leaky_relu(v, negative_slope=0.2)", "[0.25, -0.1, 0.75]"},
    {"elu(v)", "[0.25, -0.3934693403, 0.75]"},
    {"elu(v, alpha=2)", "[0.25, -0.7869386806, 0.75]"},
    {"gelu(v)", "[0.1496765814, -0.1542687694, 0.5800294857]"},
    {"gelu(v, approximate='tanh')", "[0.1496753507, -0.1542859902, 0.5799605552]"},
    {"silu(v)", "[0.1405441252, -0.1887703344, 0.5093840244]"},
    {"sigmoid(v)", "[0.5621765009, 0.3775406688, 0.6791786992]"},
    {"log_sigmoid(v)", "[-0.5759394199, -0.9740769842, -0.3868710061]"},
    {"softplus(v)", "[0.8259394199, 0.4740769842, 1.136871006]"},
    {"softmax(m)[1]", "[0.02919640921, 0.9668522865, 0.00395130431]"},
    {"softmax(m, axis=0)[0]", "[0.6224593312, 0.002472623157, 0.9933071491]"},
    {"softmax(m, axis=None)[0]", "[0.02940620035, 0.001464048507, 0.3582408582]"},
    {"softmax(v[0]) + log_softmax(v[1])", "1."},
    {"log_softmax(v)", "[-1.138181602, -1.888181602, -0.6381816024]"},
    // Reduction
    {"sum(m)", "5.5"},
    {"sum(m, 0)", "[1.5, 2., 2.]"},
    {"m.sum(axis=-1, keepdims=True)", "[[2.5], [3.]]"},
    {"sum(m, axis=())", "[[1., -2., 3.5], [0.5, 4., -1.5]]"},
    {"sum(v > 0)", "2"},
    {"mean(m, axis=(1, 0))", "0.9166666667"},
    {"m.mean(1)", "[0.8333333333, 1.]"},
    {"prod(m, 1)", "[-7., -3.]"},
    {"max(m)", "4."},
    {"max(m, 0)", "[1., 4., 3.5]"},
    {"amax(m, axis=1, keepdims=True)", "[[3.5], [4.]]"},
    {"min(m, -1)", "[-2., -1.5]"},
    {"amin(i)", "0"},
    {"var(m)", "5.118055556"},
    {"var(m, 1, ddof=1)", "[7.583333333, 7.75]"},
    {"std(m, axis=0)", "[0.25, 3., 2.5]"},
    {"std(v, ddof=1)", "0.6291528696"},
    {"norm(m)", "5.979130372"},
    {"np.linalg.norm(m, axis=1)", "[4.153311931, 4.301162634]"},
    {"logsumexp(m)", "4.526549731"},
    {"logsumexp(m, 1, keepdims=True)", "[[3.582659377], [4.03370955]]"},
    {"argmax(m)", "4"},
    {"argmax(i)", "0"},
    {"argmin(m, axis=1, keepdims=True)", "[[1], [2]]"},
    {"argmax(log(v))", "1"},
    {"any(m > 3.7, axis=1)", "[False, True]"},
    {"all(i)", "False"},
    {"all(m[:0] > 0, axis=0)", "[True, True, True]"},
    // Shape
    {"reshape(m, (3, -1))", "[[1., -2.], [3.5, 0.5], [4., -1.5]]"},
    {"m.reshape(1, 6)", "[[1., -2., 3.5, 0.5, 4., -1.5]]"},
    {"ravel(m.T)", "[1., 0.5, -2., 4., 3.5, -1.5]"},
    {"m.flatten()", "[1., -2., 3.5, 0.5, 4., -1.5]"},
    {"transpose(m)", "[[1., 0.5], [-2., 4.], [3.5, -1.5]]"},
    {"m[None].transpose(2, 0, 1)", "[[[1., 0.5]], [[-2., 4.]], [[3.5, -1.5]]]"},
    {"swapaxes(m, 0, -1)", "[[1., 0.5], [-2., 4.], [3.5, -1.5]]"},
    {"moveaxis(m[None], 0, -1)", "[[[1.], [-2.], [3.5]], [[0.5], [4.], [-1.5]]]"},
    {"broadcast_to(v, (2, 3))", "[[0.25, -0.5, 0.75], [0.25, -0.5, 0.75]]"},
    {"expand_dims(v, (0, 2))", "[[[0.25], [-0.5], [0.75]]]"},
    {"squeeze(m[:1, None])", "[1., -2., 3.5]"},
    {"squeeze(m[:1, None], 1)", "[[1., -2., 3.5]]"},
    {"concat([v, p])", "[0.25, -0.5, 0.75, 0.5, 1.5, 2.25]"},
    {"concatenate((m, m[:, :1]), axis=1)", "[[1., -2., 3.5, 1.], [0.5, 4., -1.5, 0.5]]"},
    {"concatenate([m[:1], v], axis=None)", "[1., -2., 3.5, 0.25, -0.5, 0.75]"},
    {"stack([v, p], axis=-1)", "[[0.25, 0.5], [-0.5, 1.5], [0.75, 2.25]]"},
    {"array([[v[0], 1], [2, p[1]]])", "[[0.25, 1.], [2., 1.5]]"},
    {"split(m, 3, axis=1)[1]", "[[-2.], [4.]]"},
    {"concat(split(v, [1, -1])[::-1])", "[0.75, -0.5, 0.25]"},
    {"repeat(v, 2)", "[0.25, 0.25, -0.5, -0.5, 0.75, 0.75]"},
    {"repeat(m, 2, axis=0)[1:3]", "[[1., -2., 3.5], [0.5, 4., -1.5]]"},
    {"repeat(v, [2, 0, 1])", "[0.25, 0.25, 0.75]"},
    {"tile(v, 2)", "[0.25, -0.5, 0.75, 0.25, -0.5, 0.75]"},
    {"tile(v[:2], (2, 2))", "[[0.25, -0.5, 0.25, -0.5], [0.25, -0.5, 0.25, -0.5]]"},
    {"flip(m)", "[[-1.5, 4., 0.5], [3.5, -2., 1.]]"},
    {"flip(m, 1)", "[[3.5, -2., 1.], [-1.5, 4., 0.5]]"},
    {"roll(m, 1)", "[[-1.5, 1., -2.], [3.5, 0.5, 4.]]"},
    {"roll(m, (1, -4), axis=(0, 1))", "[[4., -1.5, 0.5], [-2., 3.5, 1.]]"},
    {"pad(v, (1, 2))", "[0., 0.25, -0.5, 0.75, 0., 0.]"},
    {"pad(m[:1], ((1, 0), (0, 1)), constant_values=7)", "[[7., 7., 7., 7.], [1., -2., 3.5, 7.]]"},
    {"pad(v, 1, constant_values=(1, 2))", "[1., 0.25, -0.5, 0.75, 2.]"},
    {"pad(m[:1, :1], 1, constant_values=((2, 3), (4, 5)))",
     "[[4., 2., 5.], [4., 1., 5.], [4., 3., 5.]]"},
    {"pad(v, 2, 'edge')", "[0.25, 0.25, 0.25, -0.5, 0.75, 0.75, 0.75]"},
    {"pad(v, (5, 1), 'reflect')", "[-0.5, 0.25, -0.5, 0.75, -0.5, 0.25, -0.5, 0.75, -0.5]"},
    {"pad(v, (4, 1), 'symmetric')", "[0.75, 0.75, -0.5, 0.25, 0.25, -0.5, 0.75, 0.75]"},
    {"pad(v, (1, 4), 'wrap')", "[0.75, 0.25, -0.5, 0.75, 0.25, -0.5, 0.75, 0.25]"},
    {"tril(m)", "[[1., 0., 0.], [0.5, 4., 0.]]"},
    {"triu(m, 1)", "[[0., -2., 3.5], [0., 0., -1.5]]"},
    {"diag(m, 1)", "[-2., -1.5]"},
    {"diag(m.T, -1)", "[-2., -1.5]"},
    {"diag(v[:2], -1)", "[[0., 0., 0.], [0.25, 0., 0.], [0., -0.5, 0.]]"},
    // Indexing
    {"m[-1]", "[0.5, 4., -1.5]"},
    {"m[1, -2]", "4."},
    {"m[:, ::-2]", "[[3.5, 1.], [-1.5, 0.5]]"},
    {"m[..., None, 1:9]", "[[[-2., 3.5]], [[4., -1.5]]]"},
    {"v[2:0]", "[]"},
    {"m[:, i]", "[[3.5, 1., 3.5], [-1.5, 0.5, -1.5]]"},
    {"m[[1, 0], [2, -1]]", "[-1.5, 3.5]"},
    {"m[k[:, None], i]", "[[-1.5, 0.5, -1.5], [-1.5, 0.5, -1.5]]"},
    {"m[arange(2), k]", "[-2., -1.5]"},
    {"m.T[k, range(2)]", "[-2., -1.5]"},
    {"m[None][0, :, [2]]", "[[3.5, -1.5]]"},
    {"m[..., None][[1], ..., [0]]", "[[0.5, 4., -1.5]]"},
    {"m[i[0] - 1]", "[0.5, 4., -1.5]"},
    {"v[[]]", "[]"},
    {"take(m, [5, 0])", "[-1.5, 1.]"},
    {"take(m, k, axis=1)", "[[-2., 3.5], [4., -1.5]]"},
    {"take_along_axis(m, k[:, None], 1)", "[[-2.], [-1.5]]"},
    {"take_along_axis(m, i[None], axis=-1)", "[[3.5, 1., 3.5], [-1.5, 0.5, -1.5]]"},
    {"take_along_axis(m, i[None] // 2, 0)", "[[0.5, -2., -1.5]]"},
    {"one_hot(k, 3)", "[[0., 1., 0.], [0., 0., 1.]]"},
    // Creation
    {"array([[1, 2.5]])", "[[1., 2.5]]"},
    {"asarray(k, float64)", "[1., -1.]"},
    {"zeros(2)", "[0., 0.]"},
    {"ones((1, 2), dtype=int32)", "[[1, 1]]"},
    {"full((2,), v[0])", "[0.25, 0.25]"},
    {"zeros_like(i)", "[0, 0, 0]"},
    {"ones_like(v)", "[1., 1., 1.]"},
    {"full_like(v, 2.5)", "[2.5, 2.5, 2.5]"},
    {"arange(3)", "[0, 1, 2]"},
    {"arange(5, -2, -3)", "[5, 2, -1]"},
    {"arange(1, 2, 0.3)", "[1., 1.3, 1.6, 1.9]"},
    {"linspace(0, 1, 5)", "[0., 0.25, 0.5, 0.75, 1.]"},
    {"linspace(0, 1, 2, endpoint=False)", "[0., 0.5]"},
    {"eye(2)", "[[1., 0.], [0., 1.]]"},
    {"eye(2, 3, k=1)", "[[0., 1., 0.], [0., 0., 1.]]"},
    {"dropout(v, 0)", "[0.25, -0.5, 0.75]"},
    {"dropout(v, 0.5, training=False)", "[0.25, -0.5, 0.75]"},
    // Product
    {"m @ v", "[3.875, -3.]"},
    {"v @ p", "1.0625"},
    {"v @ m.T", "[3.875, -3.]"},
    {"matmul(m, m.T)", "[[17.25, -12.75], [-12.75, 18.5]]"},
    {"stack([m, -m]) @ m.T[:, :1]", "[[[17.25], [-12.75]], [[-17.25], [12.75]]]"},
    {"m @ stack([v, p])[:, :, None]", "[[[3.875], [-3.]], [[5.375], [2.875]]]"},
    {"m[:, None, None] @ stack([v, p])[:, :, None]",
     "[[[[3.875]], [[5.375]]], [[[-3.]], [[2.875]]]]"},
    {"m @ i", "[9., -2.]"},
    {"i[:, None] @ k[None]", "[[2, -2], [0, 0], [2, -2]]"},
    {"m[:, :0] @ v[:0]", "[0., 0.]"},
    {"dot(m, p)", "[5.375, 2.875]"},
    {"dot(2, v)", "[0.5, -1., 1.5]"},
    {"outer(v[:2], p)", "[[0.125, 0.375, 0.5625], [-0.25, -0.75, -1.125]]"},
    {"cross_entropy(m, i[:2])", "1.808184463"},
    {"cross_entropy(v, i[0])", "0.6381816024"},
    {"cross_entropy(m, i[:2], reduction='none')", "[0.08265937665, 3.53370955]"},
    {"cross_entropy(m, i[:2], label_smoothing=0.1)", "1.916517796"},
    {"cross_entropy(m, i[:2] * 51 - 100)", "0.08265937665"},
    {"cross_entropy(m, i[:2], ignore_index=0, reduction='sum')", "0.08265937665"},
    {"cross_entropy(m, softmax(-m))", "5.348018598"},
    {"cross_entropy(m, softmax(-m), label_smoothing=0.2)", "4.856718437"},
    // Python
    {"[len(m), len(m.shape), m.ndim, m.size]", "[2, 2, 2, 6]"},
    {"list(range(7, 0, -3))", "[7, 4, 1]"},
    {"[int(-2.7), int(sqrt(17)), prod(m.shape)]", "[-2, 4, 6]"},
    {"[float(2), float('-inf')]", "[2., -inf]"},
    {"tuple(reversed(m.shape))", "[3, 2]"},
    {"list(zip(m.shape, range(9)))", "[[2, 0], [3, 1]]"},
    {"list(enumerate(m.shape, 1))", "[[1, 2], [2, 3]]"},
    {"param('v')", "[0.25, -0.5, 0.75]"},
});

// Whether `text` has `name(` with no letter before it.
bool Calls(absl::string_view text, const std::string& name) {
  for (size_t at = text.find(name + "("); at != absl::string_view::npos;
       at = text.find(name + "(", at + 1)) {
    if (at == 0 || (!absl::ascii_isalnum(text[at - 1]) && text[at - 1] != '_')) return true;
  }
  return false;
}

TEST(FunctionsTest, GiveNumPysValues) {
  for (const Example& example : kExamples) {
    EXPECT_TRUE(Gives(example.text(), example.value, Operands()));
  }
}

TEST(FunctionsTest, HaveGradientsThatMatchFiniteDifferences) {
  for (const Example& example : kExamples) {
    if (Output(example.text(), Operands()).type.dtype != DType::kFloat64) continue;
    EXPECT_TRUE(MatchesFiniteDifferences(
        {.text = example.text(), .tensors = Operands(), .by = {"v", "p", "m"}, .outputs = {"y"}}));
  }
}

TEST(FunctionsTest, KeepTheTypeOfNarrowerFloats) {
  for (const Example& example : kExamples) {
    const HostTensor wide = Output(example.text(), Operands());
    if (wide.type.dtype != DType::kFloat64 || absl::StrContains(example.expression, "float64")) {
      continue;
    }
    for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      EXPECT_TRUE(IsClose(Output(example.text(), Operands(dtype)),
                          MakeTensor(dtype, wide.type.shape, wide.ToDoubles())))
          << example.expression;
    }
  }
}

TEST(FunctionsTest, EachHasAnExample) {
  // These differ from NumPy's or are random, and have tests of their own.
  std::set<std::string> elsewhere = {"checkpoint", "grad",          "hook",
                                     "normal",     "stop_gradient", "uniform"};
  // These work on whole sets, and are tested through the server.
  elsewhere.insert({"clip_by_global_norm", "cosine", "count_non_finite", "global_max",
                    "global_norm", "gram", "median", "pcgrad", "total", "trimmed_mean", "weight",
                    "weighted_mean"});
  for (const std::string& name : FunctionNames()) {
    const auto calls = [&](const Example& example) { return Calls(example.expression, name); };
    EXPECT_NE(std::any_of(kExamples.begin(), kExamples.end(), calls), elsewhere.contains(name))
        << name;
  }
}

}  // namespace
}  // namespace gradwire::test
