// The layers of neural networks.
#include <array>

#include "core/language/composites/attention.h"
#include "core/language/composites/convolution.h"
#include "core/language/composites/normalization.h"
#include "core/language/composites/pooling.h"
#include "core/language/error.h"
#include "core/language/functions/library.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

constexpr double kDefaultEps = 1e-5;
constexpr double kDefaultMomentum = 0.1;

Dims DimsOr(Args args, absl::string_view name, int64_t otherwise) {
  return args.optional_dims(name).value_or(Dims{otherwise});
}

std::optional<double> OptionalReal(Args args, absl::string_view name) {
  return args.has(name) ? std::optional(args.real(name)) : std::nullopt;
}

ConvOptions ConvOptionsOf(Args args) {
  return {.bias = args.optional_tensor("bias"),
          .stride = DimsOr(args, "stride", 1),
          .dilation = DimsOr(args, "dilation", 1),
          .groups = args.integer("groups", 1)};
}

Object CallConv(Args args) {
  const Tensor x = args.x();
  ConvOptions options = ConvOptionsOf(args);
  if (!Is<Text>(args["padding"])) {
    options.padding = DimsOr(args, "padding", 0);
  } else if (args.choice("padding", {"valid", "same"}) == 1) {
    options.padding = std::nullopt;
  }
  return Conv(x, args.tensor("kernel"), options);
}

Object CallConvTranspose(Args args) {
  const Tensor x = args.x();
  ConvOptions options = ConvOptionsOf(args);
  options.padding = DimsOr(args, "padding", 0);
  return ConvTranspose(x, args.tensor("kernel"), options, DimsOr(args, "output_padding", 0));
}

PoolOptions PoolOptionsOf(Args args) {
  return {.size = args.dims("size"),
          .stride = args.dims(args.has("stride") ? "stride" : "size"),
          .padding = DimsOr(args, "padding", 0),
          .ceil_mode = args.flag("ceil_mode", false)};
}

Object CallMaxPool(Args args) {
  PoolOptions options = PoolOptionsOf(args);
  options.dilation = DimsOr(args, "dilation", 1);
  return MaxPool(args.x(), options);
}

Object CallAvgPool(Args args) {
  return AvgPool(args.x(), PoolOptionsOf(args), args.flag("count_include_pad", true));
}

Affine AffineOf(Args args) {
  return {args.optional_tensor("scale"), args.optional_tensor("shift")};
}

Object CallLayerNorm(Args args) {
  const Tensor x = args.x();
  return LayerNorm(x, AffineOf(args), args.real("eps", kDefaultEps), args.optional_dims("axis"));
}

Object CallRmsNorm(Args args) {
  const Tensor x = args.x();
  return RmsNorm(x, args.optional_tensor("scale"), OptionalReal(args, "eps"),
                 args.optional_dims("axis"));
}

Object CallGroupNorm(Args args) {
  const Tensor x = args.x();
  return GroupNorm(x, args.integer("groups"), AffineOf(args), args.real("eps", kDefaultEps));
}

Object CallBatchNorm(Args args) {
  const Tensor x = args.x();
  const Affine affine = AffineOf(args);
  const double eps = args.real("eps", kDefaultEps);
  const bool training = args.flag("training", false);
  const bool returns_statistics = args.flag("return_stats", false);
  if (training && !returns_statistics) return BatchNorm(x, std::nullopt, affine, eps);

  if (!args.has("running_mean") || !args.has("running_var")) {
    Fail("expected running_mean and running_var, ",
         training ? "to return their new values" : "or training=True");
  }
  const Statistics running{args.tensor("running_mean"), args.tensor("running_var")};
  const Tensor y = BatchNorm(x, training ? std::nullopt : std::optional(running), affine, eps);
  if (!returns_statistics) return y;
  const Statistics next =
      training ? UpdateStatistics(x, running, args.real("momentum", kDefaultMomentum)) : running;
  return args.context().NewList(List::Kind::kTuple, std::array{y, next.mean, next.variance});
}

Object CallAttention(Args args) {
  const Tensor queries = args.tensor("q");
  const Tensor keys = args.tensor("k");
  const Tensor values = args.tensor("v");
  return Attention(
      queries, keys, values,
      {args.optional_tensor("mask"), args.flag("causal", false), OptionalReal(args, "scale")});
}

constexpr auto kLayerRows = std::to_array<FunctionRow>({
    {"conv", "x, kernel, bias=, stride=, padding=, dilation=, groups=", CallConv},
    {"conv_transpose",
     "x, kernel, bias=, stride=, padding=, output_padding=, groups=, dilation=", CallConvTranspose},
    {"max_pool", "x, size, stride=, padding=, dilation=, ceil_mode=", CallMaxPool},
    {"avg_pool", "x, size, stride=, padding=, ceil_mode=, count_include_pad=", CallAvgPool},
    {"layer_norm", "x, scale=, shift=, eps=, *, axis=", CallLayerNorm},
    {"rms_norm", "x, scale=, eps=, *, axis=", CallRmsNorm},
    {"group_norm", "x, groups, scale=, shift=, eps=", CallGroupNorm},
    {"batch_norm",
     "x, running_mean=, running_var=, scale=, shift=, training=, momentum=, eps=, *, return_stats=",
     CallBatchNorm},
    {"attention", "q, k, v, mask=, causal=, *, scale=", CallAttention},
});

}  // namespace

absl::Span<const FunctionRow> LayerFunctions() { return kLayerRows; }

}  // namespace gradwire::language
