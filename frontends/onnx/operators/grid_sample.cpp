// GridSample: for each corner around a point, a Gather of whole pixels and a weight. AffineGrid makes its
// grid.
#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

Scalar clamped(Scalar x, int64_t extent) { return min(static_cast<double>(extent - 1), max(0, x)); }

Scalar reflected(Scalar x, double start, double span) {
  if (span == 0) return x;
  const Scalar distance = x - start;
  const Scalar phase = distance - apply(Fn::kFloor, distance / (2 * span)) * (2 * span);
  return (start + span) - abs(phase - span);
}

// How coordinates lie on one axis of the image.
struct Axis {
  int64_t extent;
  double start;
  double span;
  std::string_view padding;

  Axis(const OperatorUse& use, int64_t pixels)
      : extent(pixels),
        start(use.flag("align_corners") ? 0 : -0.5),
        span(static_cast<double>(use.flag("align_corners") ? pixels - 1 : pixels)),
        padding(use.choice("padding_mode", {"zeros", "border", "reflection"})) {}

  Scalar padded(Scalar x) const {
    if (padding == "reflection") x = reflected(x, start, span);
    return padding == "zeros" ? x : clamped(x, extent);
  }
};

// From the grid's range of -1 to 1, to pixels. The cubic filter pads each of its taps instead.
NodeId pixel_coordinates(Builder& b, const Axis& axis, NodeId normalised, std::string_view mode) {
  Formula f(b);
  Scalar x = (f.input(normalised) + 1) * (axis.span / 2) + axis.start;
  if (mode == "nearest") x = apply(Fn::kRound, x);
  return f.map(mode.ends_with("cubic") ? x : axis.padded(x));
}

// Along one axis, the pixel `offset` past the one at or before each coordinate, and its share.
struct Tap {
  NodeId pixel;
  NodeId weight;  // 0 outside the image
};

Tap tap_of(Builder& b, NodeId coordinates, int offset, int64_t extent) {
  const auto neighbour = [&](Scalar x) { return apply(Fn::kFloor, x) + offset; };
  Formula index(b);
  const NodeId pixel = index.map(clamped(cast(neighbour(index.input(coordinates)), DType::kInt64), extent));
  Formula f(b);
  const Scalar x = f.input(coordinates);
  const Scalar at = neighbour(x);
  const Scalar is_inside = equal(at, clamped(at, extent));
  return {pixel, f.map(select(is_inside, 1 - abs(x - at), 0))};
}

// Keys' filter with a = -0.75. `offset` is from -1 to 2.
Tap cubic_tap_of(Builder& b, NodeId coordinates, int offset, const Axis& axis) {
  const auto neighbour = [&](Scalar x) { return axis.padded(apply(Fn::kFloor, x) + offset); };
  Formula index(b);
  const NodeId pixel =
      index.map(clamped(cast(neighbour(index.input(coordinates)), DType::kInt64), axis.extent));
  Formula f(b);
  const Scalar x = f.input(coordinates);
  const Scalar d = abs(x - apply(Fn::kFloor, x) - offset);
  const Scalar weight =
      offset == 0 || offset == 1 ? (d * 1.25 - 2.25) * d * d + 1 : ((d - 5) * d + 8) * d * -0.75 + 3;
  const Scalar at = neighbour(x);
  return {pixel, f.map(select(equal(at, clamped(at, axis.extent)), weight, 0))};
}

// `pixels` is [every pixel of the batch, channels]. Gives [batch, points, channels].
NodeId weighted_corner(Builder& b, NodeId pixels, const Extents& image, const std::vector<Tap>& taps) {
  NodeId row = b.reshape(positions(b, image[0]), {image[0], 1, 1});
  NodeId weight = taps[0].weight;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    row =
        combine(b, Fn::kAdd, combine(b, Fn::kMul, row, b.integers({image[axis + 2]}, {})), taps[axis].pixel);
    if (axis > 0) weight = combine(b, Fn::kMul, weight, taps[axis].weight);
  }
  const NodeId values = b.gather(pixels, b.reshape(row, {image[0], b.shape(row)[1]}), 0);
  // An infinite pixel that takes no part must not turn the sum into NaN.
  Formula f(b);
  const Scalar share = f.input(weight);
  const Scalar term = f.input(values) * share;
  return f.map(select(equal(share, 0), 0, term));
}

}  // namespace

Results lower_grid_sample(OperatorUse& use) {
  Builder& b = use.builder;
  const Extents& image = b.shape(use.float_tensor(0, 3));
  const Extents& grid = b.shape(use.float_tensor(1));
  const int rank = static_cast<int>(image.size());
  const int count = rank - 2;
  if (count > 3) refuse("{} spatial axes", count);
  if (grid.size() != image.size() || grid.back().fixed() != count) {
    reject("a grid of shape {} does not fit an input of shape {}", shape_text(grid), shape_text(image));
  }
  b.unite(grid[0], image[0], [] { return "the grid and the input differ in their batch"; });
  const std::string_view mode = use.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const int bits = mode == "nearest"         ? 0
                   : mode.ends_with("cubic") ? 2
                                             : 1;  // that number the taps of one axis
  const NodeId points = b.reshape(use.tensor(1), {image[0], grid.product(1, rank - 1), count});
  const Extent area = image.product(2, rank);
  const NodeId channels_last = b.transpose(b.reshape(use.tensor(0), {image[0], image[1], area}), {0, 2, 1});
  const NodeId pixels = b.reshape(channels_last, {image[0] * area, image[1]});

  std::vector<NodeId> coordinates(count);  // the grid lists the innermost axis first
  for (int axis = 0; axis < count; ++axis) {
    coordinates[axis] = pixel_coordinates(b, {use, image[axis + 2].fixed()},
                                          b.slice_axis(points, 2, count - 1 - axis, 1), mode);
  }
  NodeId sum = 0;
  for (int corner = 0; corner < 1 << (bits * count); ++corner) {
    std::vector<Tap> taps(count);
    for (int axis = 0; axis < count; ++axis) {
      const int tap = (corner >> (bits * axis)) % (1 << bits);
      taps[axis] = bits == 2 ? cubic_tap_of(b, coordinates[axis], tap - 1, {use, image[axis + 2].fixed()})
                             : tap_of(b, coordinates[axis], tap, image[axis + 2].fixed());
    }
    const NodeId term = weighted_corner(b, pixels, image, taps);
    sum = corner == 0 ? term : combine(b, Fn::kAdd, sum, term);
  }
  Extents shape(grid.begin(), grid.end() - 1);
  shape.insert(shape.begin() + 1, image[1]);
  return {b.reshape(b.transpose(sum, {0, 2, 1}), shape)};
}

// Each point is the last column of "theta", plus each other column times the point's place along one axis.
Results lower_affine_grid(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId theta = use.float_tensor(0, 3);
  const Shape size = use.constant_integers(1, "size");
  check_shape(size);
  const int64_t count = std::ssize(size) - 2;
  if (count < 2 || count > 3 || b.shape(theta).fixed() != Shape{size[0], count, count + 1})
    reject("\"theta\" is {}, which does not fit the size {}", to_string(b.type(theta)), shape_text(size));
  Shape column_shape(size.size(), 1);
  column_shape.front() = size[0];
  column_shape.back() = count;
  Formula f(b);
  const auto column = [&](int64_t number) {
    return f.input(b.reshape(b.slice_axis(theta, 2, number, 1), column_shape));
  };
  Scalar point = column(count);
  for (int axis = 0; axis < count; ++axis) {
    const Axis along(use, size[axis + 2]);
    Shape shape(size.size(), 1);
    shape[axis + 1] = along.extent;
    Tensor places = b.allocate({DType::kFloat32, shape});
    for (int64_t x = 0; x < along.extent; ++x)
      places.values<float>()[x] =
          static_cast<float>(2 * (static_cast<double>(x) - along.start) / std::max(along.span, 1.0) - 1);
    const Scalar factor = column(count - 1 - axis);
    point = point + factor * f.input(b.constant(places));
  }
  return {f.map(point)};
}

}  // namespace graph_tune::onnx_import
