// Resize, one axis at a time: each new element is a weighted sum of a few old ones, whose places
// and weights are worked out here.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/math.h"
#include "core/language/composites/creation.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/reductions.h"
#include "core/language/limits.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

enum ResizeOperand : uint8_t { kRegion = 1, kScales, kSizes };

struct ResizedAxis {
  int axis = 0;
  int64_t old_size = 0;
  int64_t new_size = 0;
  double scale = 1;  // Times the old size, it need not give a whole number.
  double region_start = 0;
  double region_end = 1;
};

bool HasElements(const Operation& op, int operand) {
  return op.Has(operand) && op[operand].element_count() > 0;
}

int64_t CheckedSize(double size) {
  if (size >= 0 && size <= static_cast<double>(kMaxElements)) return static_cast<int64_t>(size);
  Fail("expected a size from 0 to ", kMaxElements, ", found ", size);
}

void UseScales(const Operation& op, std::vector<ResizedAxis>& axes) {
  const std::vector<double> scales = op.KnownReals(kScales);
  for (int i = 0; i < Count(axes); ++i) {
    if (!(scales[i] > 0)) Fail("expected positive scales, found ", scales[i]);
    axes[i].scale = scales[i];
    // In float32, where 10 * 0.7 is 7.
    axes[i].new_size = CheckedSize(scales[i] == 1 ? static_cast<double>(axes[i].old_size)
                                                  : static_cast<float>(axes[i].old_size) *
                                                        static_cast<float>(scales[i]));
  }
}

void UseSizes(const Operation& op, std::vector<ResizedAxis>& axes) {
  const std::vector<double> sizes = op.KnownReals(kSizes);
  std::vector<double> scales;
  for (int i = 0; i < Count(axes); ++i) {
    axes[i].new_size = CheckedSize(sizes[i]);
    axes[i].scale = axes[i].old_size == 0 ? 1 : sizes[i] / static_cast<double>(axes[i].old_size);
    scales.push_back(axes[i].scale);
  }
  const absl::string_view policy =
      op.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return;
  const auto [least, most] = std::minmax_element(scales.begin(), scales.end());
  for (ResizedAxis& each : axes) {
    each.scale = policy == "not_larger" ? *least : *most;
    each.new_size = CheckedSize(each.scale * static_cast<double>(each.old_size) + 0.5);
  }
}

class Resizer {
 public:
  explicit Resizer(const Operation& op)
      : op_(op),
        mode_(op.Choice("mode", {"nearest", "linear", "cubic"})),
        rounding_(op.Choice("nearest_mode",
                            {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        transform_(
            op.Choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        cubic_slope_(op.Real("cubic_coeff_a", -0.75)),
        excludes_outside_(op.Flag("exclude_outside")) {}

  Tensor Run() const {
    Tensor x = op_[0];
    const bool rounds = mode_ != "nearest" && !IsFloat(x.dtype);
    std::optional<Tensor> is_outside;
    for (const ResizedAxis& axis : ReadAxes()) {
      if (axis.scale == 1 && axis.new_size == axis.old_size && !crops()) continue;
      if (axis.old_size == 0 && axis.new_size > 0) Fail("axis ", axis.axis, " has no elements");
      const std::vector<double> sources = SourcesOf(axis);
      x = mode_ == "nearest" ? Nearest(x, axis, sources) : Interpolated(x, axis, sources);
      if (!crops()) continue;
      const Tensor own = Outside(axis, sources);
      is_outside = is_outside ? Binary(Elementwise::kOr, *is_outside, own) : own;
    }
    if (is_outside) {
      x = Where(*is_outside, Convert(op_.Number(op_.Real("extrapolation_value", 0)), TypeOf(x)), x);
    }
    if (rounds) x = Unary(Elementwise::kRound, x);
    if (rounds && op_[0].dtype == DType::kUInt8) x = Clip(x, op_.Number(0), op_.Number(255));
    return Convert(x, TypeOf(op_[0]));
  }

 private:
  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  std::vector<ResizedAxis> ReadAxes() const {
    const int rank = op_[0].rank();
    std::vector<ResizedAxis> axes;
    for (const int64_t axis : CheckAxes(op_.Ints("axes").value_or(AllAxes(rank)), rank)) {
      axes.push_back({.axis = static_cast<int>(axis), .old_size = op_[0].shape()[axis]});
    }
    const bool has_sizes = HasElements(op_, kSizes);
    if (has_sizes == HasElements(op_, kScales) ||
        op_[has_sizes ? kSizes : kScales].element_count() != Count(axes)) {
      Fail("expected either scales or sizes, one for each of ", axes.size(), " axes");
    }
    has_sizes ? UseSizes(op_, axes) : UseScales(op_, axes);
    if (!crops()) return axes;
    const std::vector<double> region = op_.KnownReals(kRegion);
    if (region.size() != 2 * axes.size()) Fail("expected a roi of ", 2 * axes.size(), " numbers");
    for (int i = 0; i < Count(axes); ++i) {
      axes[i].region_start = region[i];
      axes[i].region_end = region[axes.size() + i];
    }
    return axes;
  }

  // Where each new element lies among the old ones.
  std::vector<double> SourcesOf(const ResizedAxis& axis) const {
    op_.Charge(axis.new_size);
    const double unrounded = axis.scale * static_cast<double>(axis.old_size);
    if (transform_ == "align_corners" && !op_.mode().is_from_pytorch &&
        std::abs(unrounded - static_cast<double>(axis.new_size)) > 1e-6 * unrounded) {
      Fail("ONNX's versions disagree on align_corners where a scale gives a size of ", unrounded,
           ": give the sizes instead");
    }
    std::vector<double> sources(axis.new_size);
    for (int64_t i = 0; i < axis.new_size; ++i) {
      sources[i] = SourceOf(axis, static_cast<double>(i));
      if (!(std::abs(sources[i]) < 0x1p50)) Fail("the scales or the roi lead out of any range");
    }
    return sources;
  }

  double SourceOf(const ResizedAxis& axis, double at) const {
    const auto old_size = static_cast<double>(axis.old_size);
    const auto new_size = static_cast<double>(axis.new_size);
    if (transform_ == "asymmetric") return at / axis.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (at + 0.5) / axis.scale;
    if (transform_ == "align_corners")
      return new_size > 1 ? at * (old_size - 1) / (new_size - 1) : 0;
    if (crops()) {
      const double length = (axis.region_end - axis.region_start) * (old_size - 1);
      return axis.region_start * (old_size - 1) +
             (new_size > 1 ? at * length / (new_size - 1) : length / 2);
    }
    if (transform_ == "pytorch_half_pixel" && new_size == 1) return 0;
    const double centred = (at + 0.5) / axis.scale - 0.5;
    if (transform_ != "half_pixel_symmetric") return centred;
    return centred + (old_size - new_size / axis.scale) / 2;
  }

  Tensor Outside(const ResizedAxis& axis, const std::vector<double>& sources) const {
    std::vector<int64_t> flags;
    flags.reserve(sources.size());
    for (const double source : sources) {
      flags.push_back(source < 0 || source > static_cast<double>(axis.old_size - 1) ? 1 : 0);
    }
    const Shape shape = Joined({{axis.new_size}, Shape(op_[0].rank() - 1 - axis.axis, 1)});
    return Constant(op_.graph(), HostTensor::FromIntegers({DType::kBool, shape}, flags));
  }

  static int64_t Clamped(double position, const ResizedAxis& axis) {
    return std::clamp<int64_t>(static_cast<int64_t>(position), 0, axis.old_size - 1);
  }

  Tensor Nearest(const Tensor& x, const ResizedAxis& axis,
                 const std::vector<double>& sources) const {
    std::vector<int64_t> positions;
    positions.reserve(sources.size());
    for (const double source : sources) {
      const double rounded = rounding_ == "floor"               ? std::floor(source)
                             : rounding_ == "ceil"              ? std::ceil(source)
                             : rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5)
                                                                : std::ceil(source - 0.5);
      positions.push_back(Clamped(rounded, axis));
    }
    const Tensor indices = language::IntegerArray(op_.graph(), {axis.new_size}, positions);
    return GatherAlong(x, indices.value, axis.axis);
  }

  double WeightAt(double distance) const {
    if (mode_ == "linear") return std::max(1 - distance, 0.0);
    const double a = cubic_slope_;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
  }

  Tensor Interpolated(const Tensor& x, const ResizedAxis& axis,
                      const std::vector<double>& sources) const {
    // Antialiasing widens the filter by as much as the axis shrinks.
    const double shrink = op_.Flag("antialias") ? std::min(axis.scale, 1.0) : 1;
    const int64_t reach =
        sources.empty() ? 1 : CheckedSize(std::ceil((mode_ == "cubic" ? 2 : 1) / shrink));
    const int64_t taps = 2 * reach;
    op_.Charge(axis.new_size * std::min(taps, language::kMaxSteps + 1));
    std::vector<int64_t> positions;
    std::vector<double> weights;
    for (const double source : sources) {
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double position = std::floor(source) + static_cast<double>(tap + 1 - reach);
        positions.push_back(Clamped(position, axis));
        const bool counts = !excludes_outside_ || position == static_cast<double>(positions.back());
        weights.push_back(counts ? WeightAt(std::abs(position - source) * shrink) : 0);
        total += weights.back();
      }
      for (auto weight = weights.end() - taps; weight != weights.end(); ++weight) *weight /= total;
    }
    const Shape shape = {axis.new_size, taps};
    const Tensor points =
        GatherAlong(x, language::IntegerArray(op_.graph(), shape, positions).value, axis.axis);
    const Shape spread = Joined({shape, Shape(x.rank() - 1 - axis.axis, 1)});
    // A weight of 0 takes nothing, even from an infinity.
    const Tensor terms =
        Binary(Elementwise::kChain, language::FloatArray(op_.graph(), spread, weights), points);
    return Sum(terms, {Dims{axis.axis + 1}});
  }

  const Operation& op_;
  const absl::string_view mode_;
  const absl::string_view rounding_;
  const absl::string_view transform_;
  const double cubic_slope_;
  const bool excludes_outside_;
};

constexpr auto kResizeRows = std::to_array<Operator>({
    {"Resize", 11, "x|kkk",
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     [](Operation& op) -> Results { return {Resizer(op).Run()}; }},
});

}  // namespace

absl::Span<const Operator> ResizeOperators() { return kResizeRows; }

}  // namespace gradwire::onnx
