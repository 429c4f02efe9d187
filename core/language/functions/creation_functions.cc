#include <array>

#include "core/language/composites/creation.h"
#include "core/language/functions/library.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

Tensor InAskedType(const Tensor& x, Args args) {
  const std::optional<DType> dtype = args.dtype();
  return dtype ? AsType(x, *dtype) : x;
}

template <bool One>
Object Fills(Args args) {
  return Filled(args.dims("shape"), Number(args.graph(), One), TypeOr(args.dtype(), kWeakFloat));
}

Tensor FilledLike(Args args, const Tensor& value) {
  const Tensor x = args.x();
  return Filled(x.shape(), value, TypeOr(args.dtype(), TypeOf(x)));
}

Object CallFull(Args args) {
  const Tensor value = args.tensor("fill_value");
  return Filled(args.dims("shape"), value, TypeOr(args.dtype(), TypeOf(value)));
}

Object CallArange(Args args) {
  const bool from_zero = !args.has("stop");
  const absl::string_view stop = from_zero ? "start" : "stop";
  if (Is<double>(args["start"]) || Is<double>(args["stop"]) || Is<double>(args["step"])) {
    const double start = from_zero ? 0 : args.real("start");
    return InAskedType(Arange(args.graph(), start, args.real(stop), args.real("step", 1)), args);
  }
  const int64_t start = from_zero ? 0 : args.integer("start");
  return InAskedType(Arange(args.graph(), start, args.integer(stop), args.integer("step", 1)),
                     args);
}

Object CallLinspace(Args args) {
  constexpr int64_t kDefaultCount = 50;
  return InAskedType(Linspace(args.graph(), args.real("start"), args.real("stop"),
                              args.integer("num", kDefaultCount), args.flag("endpoint", true)),
                     args);
}

Object CallEye(Args args) {
  const int64_t rows = args.integer("n");
  return Eye(args.graph(), rows, args.integer("m", rows), args.integer("k", 0),
             TypeOr(args.dtype(), kWeakFloat));
}

Object CallDropout(Args args) {
  const Tensor x = args.x();
  return args.flag("training", true) ? args.context().random().Dropout(x, args.tensor("rate")) : x;
}

constexpr auto kCreationRows = std::to_array<FunctionRow>({
    {"array asarray", "object, dtype=",
     [](Args args) -> Object { return InAskedType(args.tensor("object"), args); }},
    {"zeros", "shape, dtype=", Fills<false>},
    {"ones", "shape, dtype=", Fills<true>},
    {"full", "shape, fill_value, dtype=", CallFull},
    {"zeros_like", "x, dtype=",
     [](Args args) -> Object { return FilledLike(args, Number(args.graph(), false)); }},
    {"ones_like",
     "x, dtype=", [](Args args) -> Object { return FilledLike(args, Number(args.graph(), true)); }},
    {"full_like", "x, fill_value, dtype=",
     [](Args args) -> Object { return FilledLike(args, args.tensor("fill_value")); }},
    {"arange", "start, stop=, step=, dtype=", CallArange},
    {"linspace", "start, stop, num=, endpoint=, *, dtype=", CallLinspace},
    {"eye", "n, m=, k=, dtype=", CallEye},
    {"normal", "shape, dtype=",
     [](Args args) -> Object {
       return args.context().random().Normal(args.dims("shape"), args.dtype());
     }},
    {"uniform", "shape, dtype=",
     [](Args args) -> Object {
       return args.context().random().Uniform(args.dims("shape"), args.dtype());
     }},
    {"dropout", "x, rate, training=", CallDropout},
});

}  // namespace

absl::Span<const FunctionRow> CreationFunctions() { return kCreationRows; }

}  // namespace gradwire::language
