// Resize and Upsample: each output coordinate's sources and weights are worked out here, once.
#include <algorithm>
#include <cmath>
#include <utility>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

struct Method {
  std::string_view mode;
  std::string_view coordinates = "asymmetric";
  std::string_view rounding = "by direction";  // before opset 11: down when enlarging, up when shrinking
  double cubic_a = -0.75;
  bool exclude_outside = false;
  bool antialias = false;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

// Floats, not doubles, so that a coordinate near a tie falls on the side that it does in other runtimes.
struct Stretch {
  int axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  float scale = 1;
  float exact_to = 0;  // before rounding
                       // Where sizes were given, the scale as a fraction; else both are 0.
  int64_t numerator = 0;
  int64_t denominator = 0;
  float roi_start = 0;
  float roi_end = 1;
};

float source_coordinate(const Method& method, const Stretch& s, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto last = static_cast<float>(s.from - 1);
  const std::string_view kind = method.coordinates;
  if (kind == "asymmetric") return x / s.scale;
  if (kind == "tf_half_pixel_for_nn") return (x + 0.5F) / s.scale;
  if (kind == "align_corners") return s.to == 1 ? 0 : x * last / static_cast<float>(s.to - 1);
  if (method.crops()) {
    if (s.to == 1) return 0.5F * (s.roi_start + s.roi_end) * last;
    return s.roi_start * last + x * (s.roi_end - s.roi_start) * last / static_cast<float>(s.to - 1);
  }
  if (kind == "pytorch_half_pixel" && s.to == 1) return 0;
  const float centred = (x + 0.5F) / s.scale - 0.5F;
  if (kind != "half_pixel_symmetric") return centred;
  return static_cast<float>(s.from) / 2 * (1 - static_cast<float>(s.to) / s.exact_to) + centred;
}

// With one division of whole numbers, so that a coordinate on a pixel's edge is exactly there.
double exact_coordinate(const Method& method, const Stretch& s, int64_t position) {
  const auto over = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  const std::string_view kind = method.coordinates;
  if (kind == "align_corners") return s.to == 1 ? 0 : over(position * (s.from - 1), s.to - 1);
  if (kind == "pytorch_half_pixel" && s.to == 1) return 0;
  const int64_t halves = 2 * position + (kind == "asymmetric" ? 0 : 1);
  const int64_t shift = kind == "asymmetric" || kind == "tf_half_pixel_for_nn" ? 0 : s.numerator;
  const int64_t centring = kind == "half_pixel_symmetric" ? s.from * s.numerator - s.to * s.denominator : 0;
  return over(halves * s.denominator - shift + centring, 2 * s.numerator);
}

double nearest(const Method& method, const Stretch& s, double x) {
  if (method.rounding == "round_prefer_floor") return std::ceil(x - 0.5);
  if (method.rounding == "round_prefer_ceil") return std::floor(x + 0.5);
  const bool up = method.rounding == "ceil" || (method.rounding == "by direction" && s.scale < 1);
  return up ? std::ceil(x) : std::floor(x);
}

double filter(const Method& method, double distance) {
  const double d = std::abs(distance);
  const double a = method.cubic_a;
  if (method.mode == "linear") return std::max(0.0, 1 - d);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

op::AxisTaps make_taps(Builder& b, const Method& method, const Stretch& s) {
  const auto last = static_cast<double>(s.from - 1);
  const auto inside = [&](double index) { return static_cast<int32_t>(std::clamp(index, 0.0, last)); };
  // Antialiasing widens the filter by the factor that the axis shrinks by.
  const double narrowing = method.antialias ? std::min(s.scale, 1.0F) : 1;
  const double radius = std::ceil((method.mode == "linear" ? 1 : 2) / narrowing);
  const Shape table = {s.to, method.mode == "nearest" ? 1 : static_cast<int64_t>(std::min(2 * radius, 1e12))};
  check_shape(table);
  b.charge(table[0] * table[1] * 8);

  op::AxisTaps taps{.axis = s.axis, .taps = static_cast<int>(table[1])};
  for (int64_t position = 0; position < s.to; ++position) {
    const double x = source_coordinate(method, s, position);
    if (!std::isfinite(x)) reject("its scales or region give coordinates that are not finite");
    if (method.mode == "nearest") {
      const bool is_exact = s.numerator > 0 && !method.crops();
      taps.sources.push_back(
          inside(nearest(method, s, is_exact ? exact_coordinate(method, s, position) : x)));
      continue;
    }
    double total = 0;
    for (int tap = 0; tap < taps.taps; ++tap) {
      const double index = std::floor(x) - radius + 1 + tap;
      const bool excluded = method.exclude_outside && (index < 0 || index > last);
      const double weight = excluded ? 0 : filter(method, (index - x) * narrowing);
      taps.sources.push_back(inside(index));
      taps.weights.push_back(static_cast<float>(weight));
      total += weight;
    }
    for (float& weight : std::span(taps.weights).last(taps.taps)) {
      weight = total != 0 ? static_cast<float>(weight / total) : 0;
    }
  }
  return taps;
}

// Outside the input, a crop gives the extrapolation value.
NodeId extrapolate(const OperatorUse& use, const Method& method, const Stretch& s, NodeId x) {
  Builder& b = use.builder;
  Shape shape(b.rank(x), 1);
  shape[s.axis] = s.to;
  Tensor outside = b.allocate({DType::kBool, shape});
  for (int64_t position = 0; position < s.to; ++position) {
    const float coordinate = source_coordinate(method, s, position);
    outside.values<uint8_t>()[position] = coordinate < 0 || coordinate > static_cast<float>(s.from - 1);
  }
  if (std::ranges::count(outside.values<uint8_t>(), 1) == 0) return x;
  Formula f(b);
  const Scalar value = f.input(x);
  return f.map(select(f.input(b.constant(outside)), use.real("extrapolation_value", 0), value));
}

NodeId resample(OperatorUse& use, const Method& method, std::vector<Stretch> stretches) {
  Builder& b = use.builder;
  const DType dtype = b.dtype(use.tensor(0));
  if (method.mode != "nearest" && size_of(dtype) <= 2 && dtype != DType::kBool) {
    OperatorUse widened = use;
    widened.inputs[0].node = convert(b, use.tensor(0), DType::kFloat32);
    // As in ONNX Runtime, only the linear mode without antialiasing truncates.
    Formula f(b);
    const Scalar value = f.input(resample(widened, method, std::move(stretches)));
    return f.map(
        cast(method.mode == "linear" && !method.antialias ? value : apply(Fn::kRound, value), dtype));
  }
  NodeId x = method.mode == "nearest" ? use.tensor(0) : use.float_tensor(0);
  std::erase_if(stretches, [&](const Stretch& s) {
    const bool shifted = method.coordinates == "tf_half_pixel_for_nn" || s.roi_start != 0 || s.roi_end != 1;
    return s.from == s.to && s.scale == 1 && !shifted;
  });
  std::ranges::sort(stretches, {}, &Stretch::axis);
  Shape result = b.shape(x);
  for (const Stretch& s : stretches) result[s.axis] = s.to;
  if (std::ranges::count(result, 0) > 0) return b.constant(b.allocate({b.dtype(x), result}));
  if (b.type(x).elements() == 0) reject("the input is empty");
  check_shape(result);

  // The taps of one node's axes multiply, so wide filters go one axis at a time.
  const bool separate = method.mode == "cubic" || method.antialias;
  op::Resample pending;
  Shape shape = b.shape(x);
  for (const Stretch& s : stretches) {
    pending.axes.push_back(make_taps(b, method, s));
    shape[s.axis] = s.to;
    const bool full = !pending.axes.back().weights.empty() && pending.axes.size() == 3;
    if (separate || full || &s == &stretches.back())
      x = b.add(std::exchange(pending, {}), {x}, {b.dtype(x), shape});
  }
  for (const Stretch& s : stretches) {
    if (method.crops()) x = extrapolate(use, method, s, x);
  }
  return x;
}

Stretch scaled(int axis, int64_t from, float scale, bool round_to_nearest = false) {
  const float exact = scale * static_cast<float>(from);
  if (!(scale > 0) || !(exact < 0x1p31F)) reject("the scale {} is out of range", scale);
  const auto to = static_cast<int64_t>(round_to_nearest ? std::round(exact) : exact);
  return {axis, from, scale == 1 ? from : to, scale, exact};
}

std::vector<Stretch> by_scales(const Shape& shape, const std::vector<int>& axes,
                               const std::vector<float>& scales) {
  if (scales.size() != axes.size()) reject("it has {} scales for {} axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) stretches.push_back(scaled(axes[i], shape[axes[i]], scales[i]));
  return stretches;
}

std::vector<Stretch> by_sizes(const OperatorUse& use, const Shape& shape, const std::vector<int>& axes) {
  const Shape sizes = use.constant_integers(3, "sizes");
  if (sizes.size() != axes.size()) reject("it has {} sizes for {} axes", sizes.size(), axes.size());
  check_shape(sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t from = shape[axes[i]];
    const auto to = static_cast<float>(sizes[i]);
    stretches.push_back(
        {axes[i], from, sizes[i], from == 0 ? 1 : to / static_cast<float>(from), to, sizes[i], from});
  }
  const std::string_view policy =
      use.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  const Stretch& common = policy == "not_larger" ? least : most;
  for (Stretch& s : stretches) {
    s = scaled(s.axis, s.from, common.scale, true);
    std::tie(s.numerator, s.denominator) = std::pair(common.numerator, common.denominator);
  }

  return stretches;
}

// Also Resize before opset 11.
Results upsample(OperatorUse& use) {
  const Shape& shape = use.builder.shape(use.tensor(0));
  const std::string_view mode = use.choice("mode", {"nearest", "linear", "bilinear"});
  const std::vector<float> scales = use.opset < 9 ? use.reals("scales") : use.constant_reals(1, "scales");
  return {resample(use, {.mode = mode == "nearest" ? "nearest" : "linear"},
                   by_scales(shape, axis_range(0, static_cast<int>(shape.size())), scales))};
}

Method read_method(const OperatorUse& use) {
  const std::string_view mode = use.choice("mode", {"nearest", "linear", "cubic"});
  return {mode,
          use.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          use.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          use.real("cubic_coeff_a", -0.75F),
          use.flag("exclude_outside"),
          use.flag("antialias") && mode != "nearest"};
}

Results resize(OperatorUse& use) {
  if (use.opset < 11) {
    if (use.attributes.size() > (use.find("mode") != nullptr ? 1 : 0)) {
      reject("\"mode\" is its only attribute before opset 11");
    }
    return upsample(use);
  }
  const Builder& b = use.builder;
  const Method method = read_method(use);
  const Shape& shape = b.shape(use.tensor(0));
  const int rank = static_cast<int>(shape.size());
  const std::vector<int> axes =
      use.find("axes") != nullptr ? checked_axes(use.integers("axes"), rank) : axis_range(0, rank);
  // Opset 11 has an empty tensor where later ones leave an input out.
  const auto given = [&](size_t input) { return use.has(input) && b.type(use.tensor(input)).elements() > 0; };
  if (given(2) == given(3)) reject("it needs either \"scales\" or \"sizes\"");
  std::vector<Stretch> stretches =
      given(2) ? by_scales(shape, axes, use.constant_reals(2, "scales")) : by_sizes(use, shape, axes);

  if (method.crops() && given(1)) {
    const std::vector<float> roi = use.constant_reals(1, "roi");
    if (roi.size() != 2 * axes.size()) reject("\"roi\" has {} values for {} axes", roi.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[i].roi_start = roi[i];
      stretches[i].roi_end = roi[axes.size() + i];
    }
  }
  return {resample(use, method, stretches)};
}

constexpr Operator kOperators[] = {
    {"AffineGrid", 2, "align_corners", lower_affine_grid, "constant size"},
    {"GridSample", 2, "align_corners mode padding_mode", lower_grid_sample, "1-D to 3-D, float32"},
    {"Pad", 4, "mode pads value", lower_pad, "constant pads and axes"},
    {"Resize", 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     resize, "constant region, scales and sizes; float32 unless the mode is `nearest`"},
    {"Upsample", 2, "mode scales", upsample, "constant scales"},
};

}  // namespace

std::span<const Operator> resampling_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
