// Operators that only rearrange a tensor's elements.
#include <algorithm>

#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

Results identity(OperatorUse& use) {
  if (!use.has(0)) reject("input 0 is missing");
  return {use.inputs[0].node};
}

// Outside training, "ratio" and "seed" have no effect.
Results dropout(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  bool training = !use.flag("is_test", true);
  if (use.has(2)) {
    const Tensor& mode = use.constant(2, "training_mode");
    if (mode.dtype() != DType::kBool || mode.type().elements() != 1)
      reject("\"training_mode\" is not one bool");
    training = mode.values<uint8_t>()[0] != 0;
  }
  if (training) refuse("training mode");
  if (!use.wants(1)) return {x};
  return {x, b.expand(b.scalar(1, use.opset < 10 ? b.dtype(x) : DType::kBool), b.shape(x))};
}

Results reshape(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const Shape given = use.constant_integers(1, "shape");
  Shape shape = given;
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !use.flag("allowzero")) {
      if (axis >= b.shape(x).size())
        reject("the shape {} copies an axis that is not there", shape_text(given));
      shape[axis] = b.shape(x)[axis];
    } else if (shape[axis] == -1 && !inferred) {
      inferred = axis;
      shape[axis] = 1;
    }
  }
  if (inferred) {
    check_shape(shape);
    const int64_t others = TensorType{.shape = shape}.elements();
    if (others == 0 || b.type(x).elements() % others != 0) {
      reject("{} cannot be reshaped to {}", to_string(b.type(x)), shape_text(given));
    }
    shape[*inferred] = b.type(x).elements() / others;
  }
  return {b.reshape(x, shape)};
}

Results flatten(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const int64_t given = use.integer("axis", 1);
  const int axis = given == b.rank(x) ? b.rank(x) : checked_axis(given, b.rank(x));
  return {b.reshape(x, {extent_product(b.shape(x), 0, axis), extent_product(b.shape(x), axis, b.rank(x))})};
}

Results squeeze(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const std::vector<int> axes = checked_axes(use.moved_integers("axes", 1, 13).value_or(Shape()), b.rank(x));
  Shape shape;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const int64_t extent = b.shape(x)[axis];
    const bool dropped = axes.empty() ? extent == 1 : std::ranges::count(axes, axis) > 0;
    if (dropped && extent != 1) reject("axis {} of {} is not of extent 1", axis, to_string(b.type(x)));
    if (!dropped) shape.push_back(extent);
  }
  return {b.reshape(x, shape)};
}

Results unsqueeze(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const auto given = use.moved_integers("axes", 1, 13);
  if (!given) reject("\"axes\" is missing");
  check_shape(Shape(b.rank(x) + given->size(), 1));
  std::vector<int> axes = checked_axes(*given, b.rank(x) + static_cast<int>(given->size()));
  std::ranges::sort(axes);
  Shape shape = b.shape(x);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return {b.reshape(x, shape)};
}

Results transpose(OperatorUse& use) {
  const NodeId x = use.tensor(0);
  const int rank = use.builder.rank(x);
  if (use.find("perm") != nullptr)
    return {use.builder.transpose(x, checked_axes(use.integers("perm"), rank))};
  std::vector<int> reversed = axis_range(0, rank);
  std::ranges::reverse(reversed);
  return {use.builder.transpose(x, reversed)};
}

Results slice(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const auto starts = use.moved_integers("starts", 1, 10);
  const auto ends = use.moved_integers("ends", 2, 10);
  if (!starts || !ends) reject("\"starts\" or \"ends\" is missing");
  const size_t count = starts->size();
  if (count > b.shape(x).size()) reject("it slices {} axes of {}", count, to_string(b.type(x)));
  const auto named = use.moved_integers("axes", 3, 10);
  const std::vector<int> axes =
      named ? checked_axes(*named, b.rank(x)) : axis_range(0, static_cast<int>(count));
  const Shape steps = use.has(4) ? use.constant_integers(4, "steps") : Shape(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    reject("\"starts\", \"ends\", \"axes\" and \"steps\" differ in length");
  }

  op::Slice part{Shape(b.rank(x), 0), Shape(b.rank(x), 1)};
  Shape shape = b.shape(x);
  for (size_t i = 0; i < count; ++i) {
    if (steps[i] == 0) reject("a step is zero");
    const int64_t extent = shape[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto bound = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + extent : index, least, step > 0 ? extent : extent - 1);
    };
    const int64_t start = bound((*starts)[i], 0);
    const int64_t distance = step > 0 ? bound((*ends)[i], 0) - start : start - bound((*ends)[i], -1);
    part.starts[axes[i]] = start;
    part.steps[axes[i]] = step;
    shape[axes[i]] = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  }
  return {b.slice(x, part, shape)};
}

Results expand(OperatorUse& use) {
  return {use.builder.expand(use.tensor(0), use.constant_integers(1, "shape"))};
}

Results tile(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const Shape repeats = use.constant_integers(1, "repeats");
  if (std::ssize(repeats) != b.rank(x))
    reject("{} has no repeats {}", to_string(b.type(x)), shape_text(repeats));
  check_shape(repeats);
  Shape spread;    // with an axis of extent 1 before each that repeats
  Shape repeated;  // and that axis broadcast
  Shape result;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    const int64_t extent = b.shape(x)[axis];
    result.push_back(extent * repeats[axis]);
    if (extent != 1 && repeats[axis] != 1) {
      spread.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    spread.push_back(extent);
    repeated.push_back(extent == 1 ? repeats[axis] : extent);
  }
  return {b.reshape(b.expand(b.reshape(x, spread), repeated), result)};
}

int64_t block_size(const OperatorUse& use) {
  const TensorType& type = use.builder.type(use.tensor(0));
  if (type.rank() != 4) reject("the input is {}, but needs 4 axes", to_string(type));
  const int64_t size = use.integer("blocksize");
  if (size < 1) reject("\"blocksize\" is {}, but must be positive", size);
  check_shape({size, size});
  return size;
}

Results depth_to_space(OperatorUse& use) {
  Builder& b = use.builder;
  const int64_t k = block_size(use);
  const NodeId x = use.tensor(0);
  const Shape& s = b.shape(x);
  const int64_t channels = s[1] / (k * k);
  const NodeId moved =
      use.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? b.transpose(b.reshape(x, {s[0], k, k, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : b.transpose(b.reshape(x, {s[0], channels, k, k, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return {b.reshape(moved, {s[0], channels, s[2] * k, s[3] * k})};
}

Results space_to_depth(OperatorUse& use) {
  Builder& b = use.builder;
  const int64_t k = block_size(use);
  const NodeId x = use.tensor(0);
  const Shape& s = b.shape(x);
  const NodeId moved = b.transpose(b.reshape(x, {s[0], s[1], s[2] / k, k, s[3] / k, k}), {0, 3, 5, 1, 2, 4});
  return {b.reshape(moved, {s[0], s[1] * k * k, s[2] / k, s[3] / k})};
}

constexpr Operator kOperators[] = {
    {"DepthToSpace", 1, "blocksize mode", depth_to_space, "", Foreign::kMoved},
    {"Dropout", 3, "is_test ratio seed", dropout, "not in training mode"},
    {"Expand", 2, "", expand, "constant shape", Foreign::kMoved},
    {"Flatten", 1, "axis", flatten, "", Foreign::kMoved},
    {"Identity", 1, "", identity, "", Foreign::kMoved},
    {"Reshape", 2, "allowzero", reshape, "constant shape", Foreign::kMoved},
    {"Slice", 5, "axes ends starts", slice, "constant bounds", Foreign::kMoved},
    {"SpaceToDepth", 1, "blocksize", space_to_depth, "", Foreign::kMoved},
    {"Squeeze", 2, "axes", squeeze, "constant axes", Foreign::kMoved},
    {"Tile", 2, "", tile, "constant repeats", Foreign::kMoved},
    {"Transpose", 1, "perm", transpose, "", Foreign::kMoved},
    {"Unsqueeze", 2, "axes", unsqueeze, "constant axes", Foreign::kMoved},
};

}  // namespace

std::span<const Operator> view_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
