// Convolution and pooling.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// A window over [N, C, spatial...], and the result's shape with the input's channels.
struct Geometry {
  Window window;
  std::vector<int64_t> end_pads;
  Shape shape;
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
  const TensorType& type = use.builder.type(use.tensor(0));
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
  Geometry geometry{.shape = use.builder.shape(use.tensor(0))};
  for (size_t i = 0; i < count; ++i) {
    geometry.window.push_back({kernel[i], strides[i], dilations[i], pads[i]});
    geometry.end_pads.push_back(pads[count + i]);
    if (reach(geometry.window.back()) > kMaxElements) reject("the dilated window is too large");
  }
  return geometry;
}

// An odd total leaves one more at the end under SAME_UPPER, and at the start otherwise.
int64_t leading_pad(int64_t total, std::string_view mode) {
  return mode == "SAME_UPPER" ? total / 2 : total - total / 2;
}

Geometry slide(const OperatorUse& use, const Shape& kernel, bool round_up) {
  Geometry geometry = read_geometry(use, kernel);
  const std::string_view mode = auto_pad(use);
  for (size_t i = 0; i < kernel.size(); ++i) {
    WindowAxis& axis = geometry.window[i];
    const int64_t extent = geometry.shape[i + 2];
    if (mode.starts_with("SAME")) {
      const int64_t last_start = (extent - 1) / axis.stride * axis.stride;
      const int64_t total = std::max<int64_t>(0, last_start + reach(axis) - extent);
      axis.pad = leading_pad(total, mode);
      geometry.end_pads[i] = total - axis.pad;
    }
    const int64_t room =
        extent + axis.pad + geometry.end_pads[i] - reach(axis) + (round_up ? axis.stride - 1 : 0);
    if (room < 0 || extent == 0) {
      reject("a window of {} does not fit an axis of {} with its padding", reach(axis), extent);
    }
    int64_t positions = room / axis.stride + 1;
    // Rounding up adds no window that starts in the trailing padding.
    if (round_up && (positions - 1) * axis.stride >= extent + axis.pad) --positions;
    geometry.shape[i + 2] = positions;
  }
  return geometry;
}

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
    const int64_t extent = geometry.shape[i + 2];
    const int64_t full = (extent - 1) * axis.stride + reach(axis) + extra[i];
    int64_t result = full - axis.pad - geometry.end_pads[i];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      result = wanted.empty() ? extent * axis.stride : wanted[i];
      axis.pad = leading_pad(std::max<int64_t>(0, full - result), mode);
    }
    if (result < 1 || extent == 0) reject("the padding leaves nothing of axis {}", i + 2);
    geometry.shape[i + 2] = result;
  }
  return geometry;
}

Shape kernel_of(const OperatorUse& use) {
  const Builder& b = use.builder;
  const Shape& weights = b.shape(use.tensor(1));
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
  const int64_t leading = use.builder.shape(use.tensor(1))[0];
  if (groups < 1 || leading % groups != 0) reject("{} filters do not make {} groups", leading, groups);
  return groups;
}

// `weights` is [O, C / groups, window...].
Results convolve(const OperatorUse& use, op::Conv conv, NodeId weights, Shape shape) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  if (b.shape(weights)[1] * conv.groups != shape[1]) {
    reject("the input has {} channels, but the weights are for {}", shape[1],
           b.shape(weights)[1] * conv.groups);
  }
  shape[1] = b.shape(weights)[0];
  const DType dtype = sum_type(conv.epilogue);
  if (dtype == DType::kFloat32) {
    use.float_tensor(0);
    use.float_tensor(1);
  }
  const NodeId sum = b.add(std::move(conv), {x, weights}, {dtype, shape});
  if (!use.has(2)) return {sum};
  const NodeId bias = use.float_tensor(2);
  if (b.type(bias).elements() != shape[1]) {
    reject("the bias has {} values for {} channels", b.type(bias).elements(), shape[1]);
  }
  Shape per_channel(shape.size(), 1);
  per_channel[1] = shape[1];
  return {combine(b, Fn::kAdd, sum, b.reshape(bias, per_channel))};
}

Results conv(OperatorUse& use) {
  const Geometry geometry = slide(use, kernel_of(use), false);
  return convolve(use, {geometry.window, groups_of(use)}, use.tensor(1), geometry.shape);
}

Results conv_transpose(OperatorUse& use) {
  Builder& b = use.builder;
  const Geometry geometry = spread(use, kernel_of(use));
  const int64_t groups = groups_of(use);
  // From [C, O / groups, window...].
  Shape shape = b.shape(use.tensor(1));
  const Shape grouped = {groups, shape[0] / groups, shape[1],
                         extent_product(shape, 2, b.rank(use.tensor(1)))};
  shape[0] = groups * grouped[2];
  shape[1] = grouped[1];
  const NodeId weights = b.reshape(b.transpose(b.reshape(use.tensor(1), grouped), {0, 2, 1, 3}), shape);
  return convolve(use, {geometry.window, groups, true}, weights, geometry.shape);
}

Geometry pool_geometry(const OperatorUse& use) {
  use.integers("kernel_shape");
  const Shape kernel = bounded_list(use, "kernel_shape", spatial_rank(use), 1);
  check_shape(kernel);
  Geometry geometry = slide(use, kernel, use.flag("ceil_mode"));
  for (size_t i = 0; i < kernel.size(); ++i) {
    if (std::max(geometry.window[i].pad, geometry.end_pads[i]) >= reach(geometry.window[i])) {
      reject("the padding must be smaller than the window");
    }
  }
  return geometry;
}

Results average_pool(OperatorUse& use) {
  const Geometry geometry = pool_geometry(use);
  op::Pool pool{op::Pool::Kind::kAverage, geometry.window};
  if (use.flag("count_include_pad")) pool.counted_end_pads = geometry.end_pads;
  for (size_t i = 0; use.flag(kCountsOverhang) && i < pool.counted_end_pads.size(); ++i)
    pool.counted_end_pads[i] += pool.window[i].stride;
  return {use.builder.add(pool, {use.float_tensor(0)}, {DType::kFloat32, geometry.shape})};
}

// The sum over a window is its average with the padding counted, times its size.
Results lp_pool(OperatorUse& use) {
  Builder& b = use.builder;
  const Geometry geometry = pool_geometry(use);
  const double p = norm_order(use);
  op::Pool pool{op::Pool::Kind::kAverage, geometry.window};
  double taps = 1;
  for (size_t i = 0; i < geometry.window.size(); ++i) {
    pool.counted_end_pads.push_back(geometry.end_pads[i] +
                                    geometry.window[i].stride);  // "ceil_mode" may overhang
    taps *= static_cast<double>(geometry.window[i].size);
  }
  Formula before(b);
  const NodeId powers = before.map(power(abs(before.input(use.float_tensor(0))), p));
  const NodeId means = b.add(pool, {powers}, {DType::kFloat32, geometry.shape});
  Formula after(b);
  return {after.map(power(after.input(means) * taps, 1 / p))};
}

// For each position of one axis and each tap, [positions, taps], the coordinate that it reads. A tap in the
// padding repeats one inside, which changes no maximum.
std::vector<int64_t> tap_coordinates(const WindowAxis& axis, int64_t positions, int64_t extent) {
  std::vector<int64_t> coordinates;
  for (int64_t position = 0; position < positions; ++position) {
    const int64_t start = position * axis.stride - axis.pad;
    const int64_t first = start >= 0 ? start : (start % axis.dilation + axis.dilation) % axis.dilation;
    if (first >= extent) refuse("a window that lies wholly in the padding");
    for (int64_t tap = 0; tap < axis.size; ++tap) {
      const int64_t coordinate = start + tap * axis.dilation;
      coordinates.push_back(coordinate >= 0 && coordinate < extent ? coordinate : first);
    }
  }
  return coordinates;
}

// Gathers every window's elements to [N, C, positions, taps, positions, taps, ...], and finds the first
// place in the whole input that holds the largest.
NodeId max_pool_indices(const OperatorUse& use, const Geometry& geometry) {
  Builder& b = use.builder;
  const Shape& input = b.shape(use.tensor(0));
  const int count = static_cast<int>(geometry.window.size());
  NodeId windows = use.tensor(0);
  std::vector<NodeId> coordinates;
  std::vector<int> tap_axes;
  for (int i = 0; i < count; ++i) {
    Shape shape = {geometry.shape[i + 2], geometry.window[i].size};
    check_shape(shape);
    b.charge(shape[0] * shape[1] * 8);
    const NodeId table = b.integers(tap_coordinates(geometry.window[i], shape[0], input[i + 2]), shape);
    windows = b.gather(windows, table, 2 + 2 * i);
    shape.resize(2 * static_cast<size_t>(count - i), 1);
    coordinates.push_back(b.reshape(table, shape));
    tap_axes.push_back(3 + 2 * i);
  }

  Formula f(b, tap_axes);
  const Scalar x = f.input(windows);
  const Scalar image = f.position(0) * static_cast<double>(input[1]);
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
  const Geometry geometry = pool_geometry(use);
  const DType dtype = use.builder.dtype(use.tensor(0));
  const NodeId data = size_of(dtype) <= 2 && dtype != DType::kBool ? use.tensor(0) : use.float_tensor(0);
  const NodeId result =
      use.builder.add(op::Pool{op::Pool::Kind::kMax, geometry.window}, {data}, {dtype, geometry.shape});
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
  const Geometry geometry = slide(plain, kernel_of(plain), false);
  const op::Conv conv{geometry.window, groups_of(plain), false, identity_expr(DType::kInt32), true, limits};
  return convolve(plain, conv, weights, geometry.shape)[0];
}

double norm_order(const OperatorUse& use) {
  const double p = use.opset < 2 ? use.real("p", 2) : static_cast<double>(use.integer("p", 2));
  if (!(p > 0)) reject("\"p\" is {}, but must be positive", p);
  return p;
}

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
