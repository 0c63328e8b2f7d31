// Convolution and pooling.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// A window over [N, C, spatial...], and the result's shape with the input's channels.
struct Geometry {
  Window window;
  Extents end_pads;
  Extents shape;
  NodeId data = 0;       // the input, with the leading padding if that varies
  Extents written_pads;  // that padding, for each axis; a transposed convolution has it in its result
};

int64_t reach(const WindowAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }

// A list attribute of `count` values, none below `least`, which is also their default.
Shape bounded_list(const OperatorUse& use, std::string_view name, size_t count, int64_t least) {
  Shape values = use.integers(name, Shape(count, least));
  if (values.size() != count) reject("\"{}\" is {}, but needs {} values", name, shape_text(values), count);
  for (const int64_t value : values) {
    if (value < least) {
      reject("\"{}\" is {}, but must not be {}", name, shape_text(values), value < 0 ? "negative" : "zero");
    }
    if (value > kMaxElements) reject("\"{}\" is {}, which is too large", name, shape_text(values));
  }
  return values;
}

size_t spatial_rank(const OperatorUse& use) {
  const ValueType& type = use.builder.type(use.tensor(0));
  if (type.rank() < 3) reject("input 0 is {}, but needs at least 3 axes", to_string(type));
  const size_t count = type.rank() - 2;
  if (count > 3) refuse("{} spatial axes", count);
  return count;
}

std::string_view auto_pad(const OperatorUse& use) {
  return use.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// The attributes as they stand, before "auto_pad".
Geometry read_geometry(const OperatorUse& use, const Shape& kernel) {
  const size_t count = kernel.size();
  const Shape strides = bounded_list(use, "strides", count, 1);
  const Shape dilations = bounded_list(use, "dilations", count, 1);
  Shape pads = bounded_list(use, "pads", 2 * count, 0);
  if (auto_pad(use) != "NOTSET") std::ranges::fill(pads, 0);
  Geometry geometry{.shape = use.builder.shape(use.tensor(0)),
                    .data = use.tensor(0),
                    .written_pads = Extents(count + 2, 0)};
  for (size_t i = 0; i < count; ++i) {
    geometry.window.push_back({kernel[i], strides[i], dilations[i], pads[i]});
    geometry.end_pads.push_back(pads[count + i]);
    if (reach(geometry.window.back()) > kMaxElements) reject("the dilated window is too large");
  }
  return geometry;
}

// An odd total leaves one more at the end under SAME_UPPER, and at the start otherwise.
Extent leading_pad(const Extent& total, std::string_view mode) {
  return mode == "SAME_UPPER" ? total / 2 : total - total / 2;
}

// A window holds only a fixed padding.
void set_leading_pad(Geometry& geometry, size_t axis, const Extent& pad) {
  geometry.window[axis].pad = pad.is_fixed() ? pad.fixed() : 0;
  if (!pad.is_fixed()) geometry.written_pads[axis + 2] = pad;
}

// A leading padding that varies is written out, with the `neutral` value, which changes no result.
Geometry slide(const OperatorUse& use, const Shape& kernel, bool round_up, double neutral) {
  Builder& b = use.builder;
  Geometry geometry = read_geometry(use, kernel);
  const std::string_view mode = auto_pad(use);
  const Extents& before = geometry.written_pads;
  for (size_t i = 0; i < kernel.size(); ++i) {
    WindowAxis& axis = geometry.window[i];
    const Extent extent = geometry.shape[i + 2];
    Extent room = extent - 1;
    if (mode.starts_with("SAME")) {
      const Extent total = max(room / axis.stride * axis.stride + reach(axis) - extent, 0);
      const Extent pad = leading_pad(total, mode);
      set_leading_pad(geometry, i, pad);
      geometry.end_pads[i] = total - pad;
    } else {
      room = extent + axis.pad + geometry.end_pads[i] - reach(axis) + (round_up ? axis.stride - 1 : 0);
    }
    require(b, room >= 0, "a window of {} does not fit an axis of {} with its padding", reach(axis), extent);
    // Rounding up adds no window that starts in the trailing padding.
    if (round_up) room = min(room, extent + axis.pad - 1);
    geometry.shape[i + 2] = max(room / axis.stride + 1, 0);
  }
  if (!before.is_fixed()) {
    const NodeId fill = b.scalar(neutral, b.dtype(geometry.data));
    geometry.data = pad_with(b, geometry.data, before, Extents(before.size(), 0), fill);
  }
  return geometry;
}

// A leading padding that varies is computed too, and must be cropped from the result.
Geometry spread(const OperatorUse& use, const Shape& kernel) {
  Geometry geometry = read_geometry(use, kernel);
  const std::string_view mode = auto_pad(use);
  const Shape extra = bounded_list(use, "output_padding", kernel.size(), 0);
  Shape wanted = use.integers("output_shape", Shape());
  if (wanted.size() == kernel.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != kernel.size()) reject("\"output_shape\" is {}", shape_text(wanted));
  check_shape(wanted);
  for (size_t i = 0; i < kernel.size(); ++i) {
    WindowAxis& axis = geometry.window[i];
    const Extent extent = geometry.shape[i + 2];
    const Extent full = (extent - 1) * axis.stride + reach(axis) + extra[i];
    Extent result = full - axis.pad - geometry.end_pads[i];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      result = wanted.empty() ? extent * axis.stride : wanted[i];
      set_leading_pad(geometry, i, leading_pad(max(full - result, 0), mode));
    }
    require(use.builder, result > 0, "the padding leaves nothing of axis {}", i + 2);
    geometry.shape[i + 2] = max(result, 0) + geometry.written_pads[i + 2];
  }
  return geometry;
}

Shape kernel_of(const OperatorUse& use) {
  const Builder& b = use.builder;
  const Shape weights = b.shape(use.tensor(1)).fixed();
  if (weights.size() != spatial_rank(use) + 2 || std::ranges::count(weights, 0) > 0) {
    reject("weights of shape {} do not fit {}", shape_text(weights), to_string(b.type(use.tensor(0))));
  }
  Shape kernel(weights.begin() + 2, weights.end());
  if (use.integers("kernel_shape", kernel) != kernel) {
    reject("\"kernel_shape\" is {}, but the weights have the shape {}",
           shape_text(use.integers("kernel_shape")), shape_text(weights));
  }
  return kernel;
}

int64_t groups_of(const OperatorUse& use) {
  const int64_t groups = use.integer("group", 1);
  const int64_t leading = use.builder.shape(use.tensor(1))[0].fixed();
  if (groups < 1 || leading % groups != 0) reject("{} filters do not make {} groups", leading, groups);
  return groups;
}

// `weights` is [O, C / groups, window...].
Results convolve(const OperatorUse& use, op::Conv conv, NodeId weights, const Geometry& geometry) {
  Builder& b = use.builder;
  Extents input = b.shape(geometry.data);
  input[1] = b.shape(weights)[1] * conv.groups;
  const NodeId x = b.conform(geometry.data, input, [&] {
    return fmt::format("the input has {} channels, but the weights are for {}", geometry.shape[1], input[1]);
  });
  Extents shape = geometry.shape;
  shape[1] = b.shape(weights)[0];
  const DType dtype = sum_type(conv.epilogue);
  if (dtype == DType::kFloat32) {
    use.float_tensor(0);
    use.float_tensor(1);
  }
  const NodeId sum = b.type(x).is_empty() ? b.expand(b.scalar(0, dtype), shape)
                                          : b.add(std::move(conv), {x, weights}, {dtype, shape});
  if (!use.has(2)) return {sum};
  const NodeId bias = use.float_tensor(2);
  if (b.type(bias).elements().fixed() != shape[1]) {
    reject("the bias has {} values for {} channels", b.type(bias).elements(), shape[1]);
  }
  Extents per_channel(shape.size(), 1);
  per_channel[1] = shape[1];
  return {combine(b, Fn::kAdd, sum, b.reshape(bias, per_channel))};
}

Results conv(OperatorUse& use) {
  const Geometry geometry = slide(use, kernel_of(use), false, 0);
  return convolve(use, {geometry.window, groups_of(use)}, use.tensor(1), geometry);
}

Results conv_transpose(OperatorUse& use) {
  Builder& b = use.builder;
  const Geometry geometry = spread(use, kernel_of(use));
  const int64_t groups = groups_of(use);
  // From [C, O / groups, window...].
  Extents shape = b.shape(use.tensor(1));
  const Extents grouped = {groups, shape[0] / groups, shape[1], shape.product(2, b.rank(use.tensor(1)))};
  shape[0] = groups * grouped[2];
  shape[1] = grouped[1];
  const NodeId weights = b.reshape(b.transpose(b.reshape(use.tensor(1), grouped), {0, 2, 1, 3}), shape);
  const NodeId padded = convolve(use, {geometry.window, groups, true}, weights, geometry)[0];
  Extents cropped = b.shape(padded);
  std::ranges::transform(cropped, geometry.written_pads, cropped.begin(), std::minus());
  return {b.slice(padded, {geometry.written_pads, Extents(cropped.size(), 1)}, cropped)};
}

Geometry pool_geometry(const OperatorUse& use, double neutral = 0) {
  use.integers("kernel_shape");
  const Shape kernel = bounded_list(use, "kernel_shape", spatial_rank(use), 1);
  check_shape(kernel);
  Geometry geometry = slide(use, kernel, use.flag("ceil_mode"), neutral);
  for (size_t i = 0; i < kernel.size(); ++i) {
    if ((max(geometry.window[i].pad, geometry.end_pads[i]) >= reach(geometry.window[i])).always()) {
      reject("the padding must be smaller than the window");
    }
  }
  return geometry;
}

double lowest_of(DType dtype) {
  return is_real(dtype) ? -INFINITY : static_cast<double>(range_of(dtype).first);
}

// A kernel's channels are fixed, so others count as a batch.
NodeId add_pool(Builder& b, const op::Pool& pool, NodeId x, const Extents& shape) {
  if (b.type(x).is_empty())
    return b.expand(b.scalar(pool.kind == op::Pool::Kind::kMax ? lowest_of(b.dtype(x)) : 0, b.dtype(x)),
                    shape);
  if (shape[1].is_fixed()) return b.add(pool, {x}, {b.dtype(x), shape});
  const auto as_batch = [](Extents of) {
    of[0] *= std::exchange(of[1], 1);
    return of;
  };
  return b.reshape(b.add(pool, {b.reshape(x, as_batch(b.shape(x)))}, {b.dtype(x), as_batch(shape)}), shape);
}

// Divides by the window's size everywhere, even where "ceil_mode" lets that overhang.
op::Pool whole_window_average(const Geometry& geometry) {
  op::Pool pool{op::Pool::Kind::kAverage, geometry.window};
  for (size_t i = 0; i < geometry.window.size(); ++i)
    pool.counted_end_pads.push_back(geometry.end_pads[i].most() + geometry.window[i].stride);
  return pool;
}

// The window's size over the taps that count, at each position of one axis.
NodeId share_of_taps(Builder& b, const Geometry& geometry, int axis, bool counts_pads) {
  const WindowAxis& window = geometry.window[axis - 2];
  Extents shape(geometry.shape.size(), 1);
  shape[axis] = geometry.shape[axis];
  Formula f(b);
  f.span(shape);
  const Scalar first = f.position(axis) * f.integer(window.stride) - f.integer(window.pad);
  const auto taps_before = [&](const Extent& limit) {
    const Scalar distance = max(0, f.integer(limit) - first);
    return min(f.integer(window.size),
               (distance + f.integer(window.dilation - 1)) / f.integer(window.dilation));
  };
  const Scalar end =
      taps_before(b.shape(geometry.data)[axis] + (counts_pads ? geometry.end_pads[axis - 2] : Extent()));
  const Scalar count = max(1, counts_pads ? end : end - taps_before(geometry.written_pads[axis]));
  return f.map(static_cast<double>(window.size) / cast(count, DType::kFloat32));
}

Results average_pool(OperatorUse& use) {
  Builder& b = use.builder;
  const Geometry geometry = pool_geometry(use);
  use.float_tensor(0);
  const NodeId x = geometry.data;
  const bool counts_pads = use.flag("count_include_pad");
  if (counts_pads && use.flag(kCountsOverhang))
    return {add_pool(b, whole_window_average(geometry), x, geometry.shape)};
  const bool stays_inside =
      x == use.tensor(0) && !reads_padding({geometry.window}, b.shape(x), geometry.shape);
  if (Extents(b.shape(x).begin() + 2, b.shape(x).end()).is_fixed())
    return {add_pool(
        b, {op::Pool::Kind::kAverage, geometry.window, counts_pads ? geometry.end_pads.fixed() : Shape()}, x,
        geometry.shape)};
  // Where the image varies, a kernel has one divisor.
  NodeId result = add_pool(b, whole_window_average(geometry), x, geometry.shape);
  for (int axis = 2; axis < b.rank(x) && !stays_inside && (!counts_pads || use.flag("ceil_mode")); ++axis)
    result = combine(b, Fn::kMul, result, share_of_taps(b, geometry, axis, counts_pads));
  return {result};
}

// The sum over a window is its average with the padding counted, times its size.
Results lp_pool(OperatorUse& use) {
  Builder& b = use.builder;
  const Geometry geometry = pool_geometry(use);
  const double p = norm_order(use);
  double taps = 1;
  for (const WindowAxis& axis : geometry.window) taps *= static_cast<double>(axis.size);
  use.float_tensor(0);
  Formula before(b);
  const NodeId powers = before.map(power(abs(before.input(geometry.data)), p));
  const NodeId means = add_pool(b, whole_window_average(geometry), powers, geometry.shape);
  Formula after(b);
  return {after.map(power(after.input(means) * taps, 1 / p))};
}

// For each position of one axis and each tap, [positions, taps], the coordinate that it reads. A tap in the
// padding repeats one inside, which changes no maximum.
NodeId tap_coordinates(Builder& b, const Geometry& geometry, int axis, const Extent& extent) {
  const WindowAxis& window = geometry.window[axis - 2];
  const Extents shape = b.checked({geometry.shape[axis], window.size});
  Formula f(b);
  f.span({shape.product()});
  const Scalar entry = f.position(0);
  const Scalar taps = f.integer(window.size);
  const Scalar dilation = f.integer(window.dilation);
  const Scalar shift = entry / taps * f.integer(window.stride);
  const Scalar start = shift - f.integer(window.pad + geometry.written_pads[axis]);
  const Scalar first = max(start, (start % dilation + dilation) % dilation);
  const Scalar coordinate = start + entry % taps * dilation;
  const Scalar is_before_end = coordinate < f.integer(extent);
  const NodeId table = f.map(select(is_before_end, max(first, coordinate), first));
  const Tensor* known = b.value(table);
  const auto is_outside = [&](int64_t place) { return (place >= extent).always(); };
  if (known != nullptr && std::ranges::any_of(known->values<int64_t>(), is_outside))
    refuse("a window that lies wholly in the padding");
  return b.reshape(table, shape);
}

// Gathers every window's elements to [N, C, positions, taps, positions, taps, ...], and finds the first
// place in the whole input that holds the largest.
NodeId max_pool_indices(const OperatorUse& use, const Geometry& geometry) {
  Builder& b = use.builder;
  const Extents& input = b.shape(use.tensor(0));
  const int count = static_cast<int>(geometry.window.size());
  NodeId windows = use.tensor(0);
  std::vector<NodeId> coordinates;
  std::vector<int> tap_axes;
  for (int i = 0; i < count; ++i) {
    const NodeId table = tap_coordinates(b, geometry, i + 2, input[i + 2]);
    Extents shape = b.shape(table);
    windows = b.gather(windows, table, 2 + 2 * i);
    shape.resize(2 * static_cast<size_t>(count - i), 1);
    coordinates.push_back(b.reshape(table, shape));
    tap_axes.push_back(3 + 2 * i);
  }

  Formula f(b, tap_axes);
  const Scalar x = f.input(windows);
  const Scalar item = f.position(0);
  const Scalar image = item * f.integer(input[1]);
  Scalar place = image + f.position(1);
  for (int i = 0; i < count; ++i) {
    const int axis = use.flag("storage_order") ? count - 1 - i : i;
    place = place * f.integer(input[axis + 2]);
    place = place + f.input(coordinates[axis]);
  }
  const Scalar is_largest = equal(x, f.largest(x));
  const Scalar is_best = is_largest | !equal(x, x);  // a NaN wins, and equals nothing
  return f.reduce(f.smallest(select(is_best, place, f.integer(kMaxElements))), false);
}

Results max_pool(OperatorUse& use) {
  const DType dtype = use.builder.dtype(use.tensor(0));
  if (size_of(dtype) > 2 || dtype == DType::kBool) use.float_tensor(0);
  const Geometry geometry = pool_geometry(use, lowest_of(dtype));
  const NodeId result =
      add_pool(use.builder, {op::Pool::Kind::kMax, geometry.window}, geometry.data, geometry.shape);
  return use.wants(1) ? Results{result, max_pool_indices(use, geometry)} : Results{result};
}

constexpr Operator kOperators[] = {
    {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     average_pool, "1-D to 3-D"},
    {"Conv", 3, "auto_pad dilations group kernel_shape pads strides", conv, "1-D to 3-D", Foreign::kRefused,
     true},
    {"ConvTranspose", 3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     conv_transpose, "1-D to 3-D", Foreign::kRefused, true},
    {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", lp_pool, "1-D to 3-D"},
    {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool,
     "1-D to 3-D; float32, or integers up to 16 bits"},
};

}  // namespace

NodeId convolve_integers(const OperatorUse& use, NodeId data, NodeId weights, Limits limits) {
  const OperatorUse plain{use.builder, use.opset, {{data}, {weights}}, use.attributes};
  const Geometry geometry = slide(plain, kernel_of(plain), false, 0);
  const op::Conv conv{geometry.window, groups_of(plain), false, identity_expr(DType::kInt32), true, limits};
  return convolve(plain, conv, weights, geometry)[0];
}

double norm_order(const OperatorUse& use) {
  const double p = use.opset < 2 ? use.real("p", 2) : static_cast<double>(use.integer("p", 2));
  if (!(p > 0)) reject("\"p\" is {}, but must be positive", p);
  return p;
}

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
