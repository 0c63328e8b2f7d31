// Resize and Upsample: formulas for each output coordinate's sources and weights. For short axes of a fixed
// extent they are worked out at once, and for others by each run.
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

struct Stretch {
  int axis = 0;
  Extent from;
  Extent to;
  std::optional<float> scale;  // unless it varies; it is then to / from
  bool is_rounded = false;     // `to` is the rounding of from * scale
  // Where sizes were given, the scale as a fraction; else both are 0.
  Extent numerator;
  Extent denominator;
  float roi_start = 0;
  float roi_end = 1;

  bool is_short() const { return from.is_fixed() && to.is_fixed() && to.fixed() <= kLongAxis; }
  float fixed_scale() const {
    return scale ? *scale : static_cast<float>(to.fixed()) / static_cast<float>(from.fixed());
  }
};

// `single` for an output of one element.
Scalar unless_single(Formula& f, const Stretch& s, Scalar usual, Operand single) {
  return select(equal(f.integer(s.to), 1), single, usual);
}

// In floats, not doubles, so that a coordinate near a tie falls on the side that it does in other runtimes.
Scalar source_coordinate(Formula& f, const Method& method, const Stretch& s) {
  const Scalar x = cast(cast(f.position(1), DType::kInt32), DType::kFloat32);
  const Scalar last = f.real(s.from - 1);
  const Scalar from = f.real(s.from);
  const Scalar to = f.real(s.to);
  const Scalar scale = s.scale ? f.constant(*s.scale) : to / from;
  const std::string_view kind = method.coordinates;
  if (kind == "asymmetric") return x / scale;
  if (kind == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
  const Scalar steps = f.real(max(s.to - 1, 1));
  if (kind == "align_corners") return x * last / steps;
  if (method.crops()) {
    const Scalar start = last * s.roi_start;
    const Scalar usual = start + x * (s.roi_end - s.roi_start) * last / steps;
    return unless_single(f, s, usual, last * (0.5F * (s.roi_start + s.roi_end)));
  }
  const Scalar centred = (x + 0.5) / scale - 0.5;
  if (kind == "pytorch_half_pixel") return unless_single(f, s, centred, 0);
  if (kind != "half_pixel_symmetric" || !s.is_rounded) return centred;
  const Scalar lost = 1 - to / (scale * from);
  return from / 2 * lost + centred;
}

// With one division of whole numbers, so that a coordinate on a pixel's edge is exactly there.
Scalar exact_coordinate(Formula& f, const Method& method, const Stretch& s) {
  const auto over = [&](const Extent& slope, const Extent& start, const Extent& divisor) {
    const Scalar scaled = f.position(1) * f.integer(slope);
    const Scalar dividend = cast(scaled + f.integer(start), DType::kFloat64);
    return dividend / f.real(divisor, DType::kFloat64);
  };
  const std::string_view kind = method.coordinates;
  if (kind == "align_corners") return over(s.from - 1, 0, max(s.to - 1, 1));
  Extent start = kind == "asymmetric" ? Extent() : s.denominator;
  if (kind != "asymmetric" && kind != "tf_half_pixel_for_nn") start += -s.numerator;
  if (kind == "half_pixel_symmetric") start += s.from * s.numerator - s.to * s.denominator;
  const Scalar usual = over(2 * s.denominator, start, 2 * s.numerator);
  return kind == "pytorch_half_pixel" ? unless_single(f, s, usual, 0) : usual;
}

// As [1, extent].
NodeId coordinates(Builder& b, const Method& method, const Stretch& s) {
  Formula f(b);
  f.span({1, s.to});
  const bool is_exact = method.mode == "nearest" && s.numerator != 0 && !method.crops();
  return f.map(is_exact ? exact_coordinate(f, method, s) : source_coordinate(f, method, s));
}

Scalar nearest(const Method& method, const Stretch& s, Scalar x) {
  if (method.rounding == "round_prefer_floor") return apply(Fn::kCeil, cast(x, DType::kFloat64) - 0.5);
  if (method.rounding == "round_prefer_ceil") return apply(Fn::kFloor, cast(x, DType::kFloat64) + 0.5);
  const bool up = method.rounding == "ceil" || (method.rounding == "by direction" && s.fixed_scale() < 1);
  return apply(up ? Fn::kCeil : Fn::kFloor, x);
}

Scalar filter(const Method& method, Scalar distance) {
  const Scalar d = abs(distance);
  const double a = method.cubic_a;
  if (method.mode == "linear") return max(0, 1 - d);
  const Scalar near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Scalar far = select(d < 2, ((d - 5) * d + 8) * d * a - 4 * a, 0);
  return select(d <= 1, near, far);
}

// The sources as [taps, extent], and unless there is one tap, the weights.
std::vector<NodeId> make_tables(Builder& b, const Method& method, const Stretch& s) {
  // Antialiasing widens the filter by the factor that the axis shrinks by.
  const double narrowing = method.antialias ? std::min(s.fixed_scale(), 1.0F) : 1;
  const double radius = std::ceil((method.mode == "linear" ? 1 : 2) / narrowing);
  const Extents shape =
      b.checked({method.mode == "nearest" ? 1 : static_cast<int64_t>(std::min(2 * radius, 1e12)), s.to});
  const NodeId places = coordinates(b, method, s);
  const DType real = s.is_short() ? DType::kFloat64 : DType::kFloat32;
  const auto offset = [&](Formula& f) {
    return cast(cast(f.position(0), DType::kInt32), real) + (1 - radius);
  };
  const auto index = [&](Formula& f) {
    f.span(shape);
    if (method.mode == "nearest") return nearest(method, s, f.input(places));
    const Scalar whole = cast(apply(Fn::kFloor, f.input(places)), real);
    return whole + offset(f);
  };
  Formula g(b);
  const Scalar source = max(0, cast(index(g), DType::kInt32));
  const NodeId sources = g.map(min(cast(g.integer(s.from - 1), DType::kInt32), source));
  if (method.mode == "nearest") return {sources};

  Formula f(b, {0});
  f.span(shape);
  const Scalar x = cast(f.input(places), real);
  const Scalar below = apply(Fn::kFloor, x) - x;
  Scalar weight = filter(method, (below + offset(f)) * narrowing);
  if (method.exclude_outside) {
    const Scalar at = index(f);
    const Scalar is_inside = 0 <= at;
    weight = select(is_inside & (at <= f.real(s.from - 1, real)), weight, 0);
  }
  const Scalar total = f.sum(weight);
  const Scalar share = cast(cast(weight, DType::kFloat32), real) / total;
  return {sources, f.map(cast(select(equal(total, 0), 0, share), DType::kFloat32))};
}

op::AxisTaps make_taps(Builder& b, const Method& method, const Stretch& s) {
  Builder ahead;
  const std::vector<NodeId> tables = make_tables(ahead, method, s);
  b.charge(2 * ahead.type(tables[0]).bytes().fixed());
  op::AxisTaps taps{.axis = s.axis, .taps = static_cast<int>(ahead.shape(tables[0])[0].fixed())};
  const auto read = [&]<class T>(NodeId table, std::vector<T>& entries) {
    const auto values = ahead.value(ahead.transpose(table, {1, 0}))->values<T>();
    entries.assign(values.begin(), values.end());
  };
  read(tables[0], taps.sources);
  if (tables.size() > 1) read(tables[1], taps.weights);
  return taps;
}

// Outside the input, a crop gives the extrapolation value.
NodeId extrapolate(const OperatorUse& use, const Method& method, const Stretch& s, NodeId x) {
  Builder& b = use.builder;
  Extents shape(b.rank(x), 1);
  shape[s.axis] = s.to;
  Formula g(b);
  const Scalar coordinate = g.input(coordinates(b, method, s));
  const Scalar is_before = coordinate < 0;
  const NodeId outside = b.reshape(g.map(is_before | (g.real(s.from - 1) < coordinate)), shape);
  if (b.value(outside) != nullptr && std::ranges::count(b.value(outside)->values<uint8_t>(), 1) == 0)
    return x;
  Formula f(b);
  const Scalar value = f.input(x);
  return f.map(select(f.input(outside), use.real("extrapolation_value", 0), value));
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
    return s.from == s.to && s.scale.value_or(1) == 1 && !shifted;
  });
  std::ranges::sort(stretches, {}, &Stretch::axis);
  Extents result = b.shape(x);
  for (const Stretch& s : stretches) result[s.axis] = s.to;
  if (std::ranges::count(result, Extent(0)) > 0) return b.add(op::Resample{}, {x}, {dtype, result});
  for (const Stretch& s : stretches) require(b, (s.from > 0) | (s.to <= 0), "the input is empty");
  b.checked(result);

  // The taps of one node's axes multiply, so wide filters go one axis at a time.
  const bool separate = method.mode == "cubic" || method.antialias;
  const bool is_short = std::ranges::all_of(stretches, &Stretch::is_short);
  op::Resample pending;
  std::vector<NodeId> inputs = {x};
  Extents shape = b.shape(x);
  for (const Stretch& s : stretches) {
    if (is_short) {
      pending.axes.push_back(make_taps(b, method, s));
    } else {
      std::ranges::copy(make_tables(b, method, s), std::back_inserter(inputs));
      pending.axes.push_back({s.axis, static_cast<int>(b.shape(inputs.back())[0].fixed())});
    }
    shape[s.axis] = s.to;
    const bool full = pending.axes.back().is_weighted() && pending.axes.size() == 3;
    if (separate || full || &s == &stretches.back())
      inputs = {x = b.add(std::exchange(pending, {}), inputs, {dtype, shape})};
  }
  for (const Stretch& s : stretches) {
    if (method.crops()) x = extrapolate(use, method, s, x);
  }
  return x;
}

Stretch scaled(Builder& b, int axis, const Extent& from, float scale, bool round_to_nearest = false) {
  constexpr int64_t kFraction = 64;  // scales that are multiples of its inverse lose nothing in a product
  const float exact = scale * static_cast<float>(from.least());
  if (!(scale > 0) || !(std::max(scale, exact) < 0x1p31F)) reject("the scale {} is out of range", scale);
  Stretch s{axis, from, from, scale, true};
  if (scale == 1) return s;
  if (from.is_fixed()) {
    s.to = static_cast<int64_t>(round_to_nearest ? std::round(exact) : exact);
  } else if (scale * kFraction == std::trunc(scale * kFraction) && scale <= 1 << 16) {
    s.to = from * static_cast<int64_t>(scale * kFraction) / kFraction;
  } else {
    Formula f(b);
    s.to = max(b.integers_of(f.map(cast(f.real(from) * scale, DType::kInt64)))[0], 0);
  }
  return s;
}

std::vector<Stretch> by_scales(Builder& b, const Extents& shape, const std::vector<int>& axes,
                               const std::vector<float>& scales) {
  if (scales.size() != axes.size()) reject("it has {} scales for {} axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) stretches.push_back(scaled(b, axes[i], shape[axes[i]], scales[i]));
  return stretches;
}

std::vector<Stretch> by_sizes(const OperatorUse& use, const Extents& shape, const std::vector<int>& axes) {
  const Extents sizes = use.builder.checked(use.sizes(3, "sizes"));
  if (sizes.size() != axes.size()) reject("it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& s = stretches.emplace_back(
        Stretch{axes[i], shape[axes[i]], sizes[i], {}, false, sizes[i], shape[axes[i]]});
    if (s.from.is_fixed() && s.to.is_fixed()) s.scale = s.from == 0 ? 1 : s.fixed_scale();
  }
  const std::string_view policy =
      use.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::fixed_scale);
  const Stretch& common = policy == "not_larger" ? least : most;
  for (Stretch& s : stretches) {
    s = scaled(use.builder, s.axis, s.from.fixed(), common.fixed_scale(), true);
    std::tie(s.numerator, s.denominator) = std::pair(common.numerator, common.denominator);
  }
  return stretches;
}

// Also Resize before opset 11.
Results upsample(OperatorUse& use) {
  const Extents& shape = use.builder.shape(use.tensor(0));
  const std::string_view mode = use.choice("mode", {"nearest", "linear", "bilinear"});
  const std::vector<float> scales = use.opset < 9 ? use.reals("scales") : use.constant_reals(1, "scales");
  return {resample(use, {.mode = mode == "nearest" ? "nearest" : "linear"},
                   by_scales(use.builder, shape, axis_range(0, static_cast<int>(shape.size())), scales))};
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
  const Extents& shape = b.shape(use.tensor(0));
  const int rank = static_cast<int>(shape.size());
  const std::vector<int> axes =
      use.find("axes") != nullptr ? checked_axes(use.integers("axes"), rank) : axis_range(0, rank);
  // Opset 11 has an empty tensor where later ones leave an input out.
  const auto given = [&](size_t input) { return use.has(input) && !b.type(use.tensor(input)).is_empty(); };
  if (given(2) == given(3)) reject("it needs either \"scales\" or \"sizes\"");
  std::vector<Stretch> stretches = given(2)
                                       ? by_scales(use.builder, shape, axes, use.constant_reals(2, "scales"))
                                       : by_sizes(use, shape, axes);

  if (method.crops() && given(1)) {
    const std::vector<float> roi = use.constant_reals(1, "roi");
    if (roi.size() != 2 * axes.size()) reject("\"roi\" has {} values for {} axes", roi.size(), axes.size());
    if (!std::ranges::all_of(roi, [](float end) { return std::abs(end) < 1e18F; }))
      reject("its scales or region give coordinates that are not finite");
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
    {"Pad", 4, "mode pads value", lower_pad, "constant axes"},
    {"Resize", 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     resize, "constant region and scales; float32 unless the mode is `nearest`"},
    {"Upsample", 2, "mode scales", upsample, "constant scales"},
};

}  // namespace

std::span<const Operator> resampling_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
