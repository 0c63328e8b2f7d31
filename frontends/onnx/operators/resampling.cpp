// Resize and Upsample: formulas for each output coordinate's sources and weights. For short axes of a fixed
// extent they are worked out at once, and for others by each run.
#include <algorithm>
#include <cmath>
#include <utility>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/known_reals.h"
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
  std::optional<float> scale;  // unless it varies; it is then `computed_scale`, or without that to / from
  bool is_rounded = false;     // `to` is the rounding of from * scale
  // Where sizes were given, the scale as a fraction; else both are 0.
  Extent numerator;
  Extent denominator;
  float roi_start = 0;
  float roi_end = 1;
  std::optional<NodeId> computed_scale;                   // one float
  std::optional<std::pair<NodeId, NodeId>> computed_roi;  // one float each, in place of the two above

  bool is_computed() const { return computed_scale || computed_roi; }
  bool is_short() const {
    return !is_computed() && from.is_fixed() && to.is_fixed() && to.fixed() <= kLongAxis;
  }
  bool width_varies(const Method& method) const { return method.antialias && !scale; }
  // Whether a scale of 1 still moves the pixels.
  bool is_shifted(const Method& method) const {
    return method.coordinates == "tf_half_pixel_for_nn" || computed_roi || roi_start != 0 || roi_end != 1;
  }
};

Scalar scale_of(Formula& f, const Stretch& s) {
  if (s.scale) return f.constant(*s.scale);
  if (s.computed_scale) return f.input(*s.computed_scale);
  const Scalar from = f.real(s.from);
  return f.real(s.to) / from;
}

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
  const Scalar scale = scale_of(f, s);
  const std::string_view kind = method.coordinates;
  if (kind == "asymmetric") return x / scale;
  if (kind == "tf_half_pixel_for_nn") return (x + 0.5) / scale;
  const Scalar steps = f.real(max(s.to - 1, 1));
  if (kind == "align_corners") return x * last / steps;
  const auto cropped = [&](auto roi_start, auto roi_end) {
    const Scalar start = last * roi_start;
    const Scalar usual = start + x * (roi_end - roi_start) * last / steps;
    return unless_single(f, s, usual, last * (0.5F * (roi_start + roi_end)));
  };
  if (s.computed_roi) {
    const Scalar roi_start = f.input(s.computed_roi->first);
    return cropped(roi_start, f.input(s.computed_roi->second));
  }
  if (method.crops()) return cropped(s.roi_start, s.roi_end);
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
  const Scalar source = is_exact ? exact_coordinate(f, method, s) : source_coordinate(f, method, s);
  if (!s.computed_scale || s.is_shifted(method)) return f.map(source);
  // An axis that turns out to keep its scale is left as it is, whatever the formula would round to.
  const Scalar own = cast(f.position(1), source.dtype());
  return f.map(select(equal(scale_of(f, s), 1), own, source));
}

Scalar nearest(Formula& f, const Method& method, const Stretch& s, Scalar x) {
  if (method.rounding == "round_prefer_floor") return apply(Fn::kCeil, cast(x, DType::kFloat64) - 0.5);
  if (method.rounding == "round_prefer_ceil") return apply(Fn::kFloor, cast(x, DType::kFloat64) + 0.5);
  if (method.rounding == "by direction" && !s.scale) {
    const Scalar shrinks = scale_of(f, s) < 1;
    const Scalar above = apply(Fn::kCeil, x);
    return select(shrinks, above, apply(Fn::kFloor, x));
  }
  const bool up = method.rounding == "ceil" || (method.rounding == "by direction" && s.scale < 1.0F);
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

// Antialiasing widens the filter by the factor that the axis shrinks by.
double narrowing_of(const Method& method, const Stretch& s) {
  return method.antialias ? std::min(s.scale.value_or(1), 1.0F) : 1;
}

// The taps on either side of a coordinate. Where that varies, there may be a few to spare.
Extent radius_of(const Method& method, const Stretch& s) {
  const int64_t support = method.mode == "linear" ? 1 : 2;
  if (!s.width_varies(method))
    return static_cast<int64_t>(
        std::min(std::ceil(static_cast<double>(support) / narrowing_of(method, s)), 1e12));
  const auto [to, from] = s.numerator != 0 ? std::pair(s.numerator, s.denominator) : std::pair(s.to, s.from);
  return max(ceil_div(support * from, max(to, 1)), support);
}

// The sources as [taps, extent], and unless there is one tap, the weights.
std::vector<NodeId> make_tables(Builder& b, const Method& method, const Stretch& s) {
  const Extent radius = radius_of(method, s);
  const Extents shape = b.checked({method.mode == "nearest" ? 1 : 2 * radius, s.to});
  const NodeId places = coordinates(b, method, s);
  const DType real = s.is_short() ? DType::kFloat64 : DType::kFloat32;
  const auto offset = [&](Formula& f) {
    const Scalar tap = cast(cast(f.position(0), DType::kInt32), real);
    return tap + f.real(1 - radius, real);
  };
  const auto index = [&](Formula& f) {
    f.span(shape);
    if (method.mode == "nearest") return nearest(f, method, s, f.input(places));
    const Scalar whole = cast(apply(Fn::kFloor, f.input(places)), real);
    return whole + offset(f);
  };
  const auto weight_of = [&](Formula& f) {
    const Scalar x = cast(f.input(places), real);
    const Scalar below = apply(Fn::kFloor, x) - x;
    const Scalar distance = below + offset(f);
    return filter(method, s.width_varies(method) ? distance * min(1, scale_of(f, s))
                                                 : distance * narrowing_of(method, s));
  };
  Formula g(b);
  Scalar tap = index(g);
  if (method.mode != "nearest" && (s.is_computed() || s.width_varies(method))) {
    // A spare tap reads a pixel that counts anyway, so that it brings in no NaN from another row or channel.
    const Scalar is_spare = equal(weight_of(g), 0);
    tap = select(is_spare, cast(apply(Fn::kFloor, g.input(places)), real), tap);
  }
  const Scalar source = max(0, cast(tap, DType::kInt32));
  const NodeId sources = g.map(min(cast(g.integer(s.from - 1), DType::kInt32), source));
  if (method.mode == "nearest") return {sources};

  Formula f(b, {0});
  f.span(shape);
  Scalar weight = weight_of(f);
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

// A Resample has a fixed number of taps. This gathers them, however many there are, and adds them up.
NodeId weigh_gathered_taps(Builder& b, const Method& method, const Stretch& s, NodeId x) {
  const std::vector<NodeId> tables = make_tables(b, method, s);
  Extents shape = b.shape(tables[1]);
  shape.resize(b.rank(x) - s.axis + 1, 1);
  Formula f(b, {s.axis});
  const Scalar taps = f.input(b.gather(x, tables[0], s.axis));
  return f.reduce(f.sum(taps * f.input(b.reshape(tables[1], shape))), false);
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
    return s.from == s.to && s.scale.value_or(1) == 1 && !s.is_shifted(method);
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
    shape[s.axis] = s.to;
    if (s.width_varies(method)) {
      inputs = {x = weigh_gathered_taps(b, method, s, x)};
      continue;
    }
    if (is_short) {
      pending.axes.push_back(make_taps(b, method, s));
    } else {
      std::ranges::copy(make_tables(b, method, s), std::back_inserter(inputs));
      pending.axes.push_back({s.axis, static_cast<int>(b.shape(inputs.back())[0].fixed())});
    }
    const bool full = pending.axes.back().is_weighted() && pending.axes.size() == 3;
    // The batch and the channels most likely stay as they are, so their spare taps multiply no others.
    const bool is_doubtful = s.is_computed() && s.axis < 2 && pending.axes.back().is_weighted();
    if (separate || full || is_doubtful || &s == &stretches.back())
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

float quotient(int64_t to, int64_t from) {
  return from == 0 ? 1 : static_cast<float>(to) / static_cast<float>(from);
}

// `scale` is one float that the run computes.
Stretch scaled_by_node(Builder& b, int axis, const Extent& from, NodeId scale,
                       bool round_to_nearest = false) {
  if (from == 0) return scaled(b, axis, from, 1);
  Formula f(b);
  const Scalar factor = f.input(scale);
  const Scalar exact = min(0x1p40, f.real(from) * factor);
  const Scalar size = round_to_nearest ? apply(Fn::kFloor, cast(exact, DType::kFloat64) + 0.5) : exact;
  const Scalar is_positive = 0 < factor;
  const Scalar is_valid = is_positive & (factor < 0x1p31);
  const Extent to = b.integers_of(f.map(cast(select(is_valid, size, -1), DType::kInt64)), from.typical())[0];
  require(b, to >= 0, "the scale of axis {} is out of range", axis);
  return {.axis = axis, .from = from, .to = max(to, 0), .is_rounded = true, .computed_scale = scale};
}

// Before opset 9 the scales are an attribute, and then this input.
std::vector<Stretch> by_scales(const OperatorUse& use, size_t input, const std::vector<int>& axes) {
  Builder& b = use.builder;
  const Extents& shape = b.shape(use.tensor(0));
  std::vector<std::optional<float>> scales;
  if (use.opset < 9) {
    std::ranges::copy(use.reals("scales"), std::back_inserter(scales));
  } else {
    const ValueType& type = b.type(use.tensor(input));
    if (type.dtype != DType::kFloat32) reject("\"scales\" is {}, not float32", to_string(type.dtype));
    if (type.elements().fixed() > kMaxRank)
      reject("it has {} scales for {} axes", type.elements(), axes.size());
    scales = known_reals(b, use.tensor(input));
  }
  if (scales.size() != axes.size()) reject("it has {} scales for {} axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (const std::optional<float>& scale = scales[i]) {
      stretches.push_back(scaled(b, axes[i], shape[axes[i]], *scale));
      continue;
    }
    const NodeId list = b.reshape(use.tensor(input), {std::ssize(axes)});
    stretches.push_back(scaled_by_node(b, axes[i], shape[axes[i]], b.slice_axis(list, 0, i, 1)));
  }
  return stretches;
}

// Gives every axis the least of their scales, or the greatest.
void keep_aspect_ratio(Builder& b, bool least, std::vector<Stretch>& stretches) {
  Extent numerator = stretches[0].numerator;
  Extent denominator = stretches[0].denominator;
  for (const Stretch& s : stretches) {
    const Extent excess = s.numerator * denominator - numerator * s.denominator;
    const Condition is_better = least ? excess < 0 : excess > 0;
    numerator = select(is_better, s.numerator, numerator);
    denominator = select(is_better, s.denominator, denominator);
  }
  const auto rescaled = [&](const Stretch& s) {
    if (numerator.is_fixed() && denominator.is_fixed() && s.from.is_fixed())
      return scaled(b, s.axis, s.from, quotient(numerator.fixed(), denominator.fixed()), true);
    Formula f(b);
    const Scalar dividend = f.real(numerator);
    return scaled_by_node(b, s.axis, s.from, f.map(dividend / f.real(denominator)), true);
  };
  for (Stretch& s : stretches) {
    s = rescaled(s);
    std::tie(s.numerator, s.denominator) = std::pair(numerator, denominator);
  }
}

std::vector<Stretch> by_sizes(const OperatorUse& use, const Extents& shape, const std::vector<int>& axes) {
  const Extents sizes = use.builder.checked(use.sizes(3, "sizes"));
  if (sizes.size() != axes.size()) reject("it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& s = stretches.emplace_back(
        Stretch{axes[i], shape[axes[i]], sizes[i], {}, false, sizes[i], shape[axes[i]]});
    if (s.from.is_fixed() && s.to.is_fixed()) s.scale = quotient(s.to.fixed(), s.from.fixed());
  }
  const std::string_view policy =
      use.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !stretches.empty())
    keep_aspect_ratio(use.builder, policy == "not_larger", stretches);
  return stretches;
}

// Also Resize before opset 11.
Results upsample(OperatorUse& use) {
  const std::string_view mode = use.choice("mode", {"nearest", "linear", "bilinear"});
  const std::vector<int> axes = axis_range(0, use.builder.rank(use.tensor(0)));
  return {resample(use, {.mode = mode == "nearest" ? "nearest" : "linear"}, by_scales(use, 1, axes))};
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

void set_region(const OperatorUse& use, std::vector<Stretch>& stretches) {
  Builder& b = use.builder;
  const ValueType& type = b.type(use.tensor(1));
  const int64_t axes = std::ssize(stretches);
  if (type.dtype != DType::kFloat32) reject("\"roi\" is {}, not float32", to_string(type.dtype));
  if (type.elements().fixed() != 2 * axes) reject("\"roi\" has {} values for {} axes", type.elements(), axes);
  const std::vector<std::optional<float>> roi = known_reals(b, use.tensor(1));
  if (!std::ranges::all_of(roi, [](std::optional<float> end) { return std::abs(end.value_or(0)) < 1e18F; }))
    reject("its scales or region give coordinates that are not finite");
  for (int64_t i = 0; i < axes; ++i) {
    if (roi[i] && roi[axes + i]) {
      stretches[i].roi_start = *roi[i];
      stretches[i].roi_end = *roi[axes + i];
      continue;
    }
    const NodeId list = b.reshape(use.tensor(1), {2 * axes});
    stretches[i].computed_roi = {b.slice_axis(list, 0, i, 1), b.slice_axis(list, 0, axes + i, 1)};
  }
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
  std::vector<Stretch> stretches = given(2) ? by_scales(use, 2, axes) : by_sizes(use, shape, axes);
  if (method.crops() && given(1)) set_region(use, stretches);
  return {resample(use, method, stretches)};
}

constexpr Operator kOperators[] = {
    {"AffineGrid", 2, "align_corners", lower_affine_grid},
    {"GridSample", 2, "align_corners mode padding_mode", lower_grid_sample, "1-D to 3-D, float32"},
    {"Pad", 4, "mode pads value", lower_pad, "constant axes"},
    {"Resize", 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     resize, "float32 unless the mode is `nearest`"},
    {"Upsample", 2, "mode scales", upsample},
};

}  // namespace

std::span<const Operator> resampling_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
