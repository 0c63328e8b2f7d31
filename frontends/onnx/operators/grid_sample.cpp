// GridSample: for each corner around a point, a Gather of whole pixels and a weight. AffineGrid makes its
// grid.
#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// extent * factor + offset, as a number if the extent is fixed.
Operand affine(Formula& f, const Extent& extent, double factor, double offset = 0) {
  if (extent.is_fixed()) return static_cast<double>(extent.fixed()) * factor + offset;
  return f.real(extent) * factor + offset;
}

Scalar clamped(Formula& f, Scalar x, const Extent& extent) {
  const Scalar positive = max(0, x);
  if (extent.is_fixed()) return min(static_cast<double>(extent.fixed() - 1), positive);
  return min(cast(f.integer(extent - 1), x.dtype()), positive);
}

// How coordinates lie on one axis of the image.
struct Axis {
  Extent extent;
  double start;
  Extent span;
  std::string_view padding;

  Axis(const OperatorUse& use, const Extent& pixels)
      : extent(pixels),
        start(use.flag("align_corners") ? 0 : -0.5),
        span(use.flag("align_corners") ? pixels - 1 : pixels),
        padding(use.choice("padding_mode", {"zeros", "border", "reflection"})) {}

  Scalar reflected(Formula& f, Scalar x) const {
    if (span == 0) return x;
    const Extent length = max(span, 1);
    const Operand period = affine(f, length, 2);
    const Scalar distance = x - start;
    const Scalar phase = distance - apply(Fn::kFloor, distance / period) * period;
    const Scalar from_end = abs(phase - affine(f, length, 1));
    return affine(f, length, 1, start) - from_end;
  }

  Scalar padded(Formula& f, Scalar x) const {
    if (padding == "reflection") x = reflected(f, x);
    return padding == "zeros" ? x : clamped(f, x, extent);
  }
};

// From the grid's range of -1 to 1, to pixels. The cubic filter pads each of its taps instead.
NodeId pixel_coordinates(Builder& b, const Axis& axis, NodeId normalised, std::string_view mode) {
  Formula f(b);
  const Scalar from_start = f.input(normalised) + 1;
  Scalar x = from_start * affine(f, axis.span, 0.5) + axis.start;
  if (mode == "nearest") x = apply(Fn::kRound, x);
  return f.map(mode.ends_with("cubic") ? x : axis.padded(f, x));
}

// Along one axis, the pixel `offset` past the one at or before each coordinate, and its share.
struct Tap {
  NodeId pixel;
  NodeId weight;  // 0 outside the image
};

Tap tap_of(Builder& b, NodeId coordinates, int offset, const Extent& extent) {
  const auto neighbour = [&](Scalar x) { return apply(Fn::kFloor, x) + offset; };
  Formula index(b);
  const NodeId pixel =
      index.map(clamped(index, cast(neighbour(index.input(coordinates)), DType::kInt64), extent));
  Formula f(b);
  const Scalar x = f.input(coordinates);
  const Scalar at = neighbour(x);
  const Scalar is_inside = equal(at, clamped(f, at, extent));
  return {pixel, f.map(select(is_inside, 1 - abs(x - at), 0))};
}

// Keys' filter with a = -0.75. `offset` is from -1 to 2.
Tap cubic_tap_of(Builder& b, NodeId coordinates, int offset, const Axis& axis) {
  const auto neighbour = [&](Formula& f, Scalar x) { return axis.padded(f, apply(Fn::kFloor, x) + offset); };
  Formula index(b);
  const NodeId pixel =
      index.map(clamped(index, cast(neighbour(index, index.input(coordinates)), DType::kInt64), axis.extent));
  Formula f(b);
  const Scalar x = f.input(coordinates);
  const Scalar d = abs(x - apply(Fn::kFloor, x) - offset);
  const Scalar weight =
      offset == 0 || offset == 1 ? (d * 1.25 - 2.25) * d * d + 1 : ((d - 5) * d + 8) * d * -0.75 + 3;
  const Scalar at = neighbour(f, x);
  return {pixel, f.map(select(equal(at, clamped(f, at, axis.extent)), weight, 0))};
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

// The places of an axis's pixels in the grid's range of -1 to 1, along `axis` of a tensor of this rank.
NodeId normalised_places(Builder& b, const Axis& along, int axis, size_t rank) {
  Extents shape(rank, 1);
  shape[axis] = along.extent;
  Formula f(b);
  f.span(shape);
  const Scalar doubled = 2 * (cast(f.position(axis), DType::kFloat64) - along.start);
  return f.map(cast(doubled / f.real(max(along.span, 1), DType::kFloat64) - 1, DType::kFloat32));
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
    coordinates[axis] =
        pixel_coordinates(b, {use, image[axis + 2]}, b.slice_axis(points, 2, count - 1 - axis, 1), mode);
  }
  NodeId sum = 0;
  for (int corner = 0; corner < 1 << (bits * count); ++corner) {
    std::vector<Tap> taps(count);
    for (int axis = 0; axis < count; ++axis) {
      const int tap = (corner >> (bits * axis)) % (1 << bits);
      taps[axis] = bits == 2 ? cubic_tap_of(b, coordinates[axis], tap - 1, {use, image[axis + 2]})
                             : tap_of(b, coordinates[axis], tap, image[axis + 2]);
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
  const Extents size = b.checked(use.sizes(1, "size"));
  const int64_t count = std::ssize(size) - 2;
  const auto misfit = [&] {
    return fmt::format("\"theta\" is {}, which does not fit the size {}", to_string(b.type(use.tensor(0))),
                       shape_text(size));
  };
  if (count < 2 || count > 3) reject("{}", misfit());
  const NodeId theta = b.conform(use.float_tensor(0, 3), {size[0], count, count + 1}, misfit);
  Extents column_shape(size.size(), 1);
  column_shape.front() = size[0];
  column_shape.back() = count;
  Formula f(b);
  const auto column = [&](int64_t number) {
    return f.input(b.reshape(b.slice_axis(theta, 2, number, 1), column_shape));
  };
  Scalar point = column(count);
  for (int axis = 0; axis < count; ++axis) {
    const Scalar factor = column(count - 1 - axis);
    point = point + factor * f.input(normalised_places(b, {use, size[axis + 2]}, axis + 1, size.size()));
  }
  return {f.map(point)};
}

}  // namespace graph_tune::onnx_import
