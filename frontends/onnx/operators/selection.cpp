// Operators whose result has as many elements as the data has of some kind.
#include <limits>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// The positions in the list that a Find or a Suppress gives.
NodeId chosen(Builder& b, const Op& op, std::vector<NodeId> inputs, const Extent& candidates) {
  const NodeId list = b.add(op, std::move(inputs), {DType::kInt64, {candidates + 1}});
  return b.slice_axis(list, 0, 1, b.count_in(list, candidates));
}

NodeId find(Builder& b, NodeId x) {
  return chosen(b, op::Find{}, {convert(b, x, DType::kBool)}, b.type(x).elements());
}

// The coordinates in `shape` of row-major positions, one axis after another along `axis` of the result.
NodeId coordinates_of(Builder& b, NodeId places, const Extents& shape, int axis) {
  Extents list = b.shape(places);
  list.insert(list.begin() + axis, 1);
  const int rank = static_cast<int>(shape.size());
  std::vector<NodeId> parts;
  for (int i = 0; i < rank; ++i) {
    Formula f(b);
    Scalar place = f.input(b.reshape(places, list));
    if (i + 1 < rank) place = place / f.integer(shape.product(i + 1, rank));
    parts.push_back(f.map(i > 0 ? place % f.integer(shape[i]) : place));
  }
  return b.concat(parts, axis);
}

// As in ONNX Runtime, a scalar counts as a list of one.
Results non_zero(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = b.with_rank(use.tensor(0), 1);
  return {coordinates_of(b, find(b, x), b.shape(x), 0)};
}

// Flags beyond the axis's end are ignored.
Results compress(OperatorUse& use) {
  Builder& b = use.builder;
  NodeId x = use.tensor(0);
  const NodeId flags = use.tensor(1);
  if (b.dtype(flags) != DType::kBool || b.rank(flags) != 1)
    reject("the condition is {}, not a list of bools", to_string(b.type(flags)));
  if (use.find("axis") == nullptr) x = b.reshape(x, {b.type(x).elements()});
  const int axis = checked_axis(use.integer("axis", 0), b.rank(x));
  return {b.gather(x, find(b, b.slice_axis(flags, 0, 0, min(b.shape(flags)[0], b.shape(x)[axis]))), axis)};
}

// Each box as its two lower coordinates, and then its two upper ones.
NodeId ordered_corners(const OperatorUse& use, NodeId boxes) {
  Builder& b = use.builder;
  const auto side = [&](bool is_upper) {
    Formula f(b);
    const Scalar first = f.input(b.slice_axis(boxes, 2, 0, 2));
    const Scalar second = f.input(b.slice_axis(boxes, 2, 2, 2));
    if (use.flag("center_point_box")) return f.map(first + second * (is_upper ? 0.5 : -0.5));
    return f.map(is_upper ? max(first, second) : min(first, second));
  };
  return b.concat({side(false), side(true)}, 2);
}

Results non_max_suppression(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId scores = use.float_tensor(1);
  const auto misfit = [&] {
    return fmt::format("boxes of shape {} do not fit scores of shape {}", shape_text(b.shape(use.tensor(0))),
                       shape_text(b.shape(scores)));
  };
  if (b.rank(scores) != 3) reject("{}", misfit());
  const Extents& shape = b.shape(scores);
  const NodeId boxes = b.conform(use.float_tensor(0), {shape[0], shape[2], 4}, misfit);
  const auto setting = [&](size_t input, double otherwise, DType dtype) {
    const bool is_given = use.has(input) && !b.type(use.tensor(input)).is_empty();
    return b.reshape(is_given ? convert(b, use.tensor(input), dtype) : b.scalar(otherwise, dtype), {1});
  };
  // No score is below a NaN.
  const NodeId thresholds = b.concat(
      {setting(3, 0, DType::kFloat32), setting(4, std::numeric_limits<double>::quiet_NaN(), DType::kFloat32)},
      0);
  const NodeId kept = chosen(b, op::Suppress{},
                             {ordered_corners(use, boxes), scores, setting(2, 0, DType::kInt64), thresholds},
                             shape.product());
  return {coordinates_of(b, kept, shape, 1)};
}

constexpr Operator kOperators[] = {
    {"Compress", 2, "axis", compress, "", Foreign::kMoved},
    {"NonMaxSuppression", 5, "center_point_box", non_max_suppression, "runs as plain C++"},
    {"NonZero", 1, "", non_zero, "runs as plain C++"},
};

}  // namespace

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
