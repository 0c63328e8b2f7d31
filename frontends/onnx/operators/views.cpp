// Operators that only rearrange a tensor's elements.
#include <algorithm>
#include <numeric>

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

// The extent that a Reshape gives an axis of `x` for a size that varies and is never negative. A 0 copies the
// axis, but an extent that allows for that is equal to no other, which costs copies and fusions. So shapes
// that do copy get a graph of their own.
Extent size_or_copy(Builder& b, const ValueType& x, size_t axis, const Extent& size) {
  const Extent& own = x.shape[axis];
  const bool vanish_together = own % size == 0 || (size % own == 0 && (size / own > 0).always());
  if (vanish_together) return size;
  const bool copies_only_if_empty = x.elements() % size == 0;
  const std::optional<bool> copies = b.specialises_for_speed() || copies_only_if_empty
                                         ? b.decide((size <= 0) & (own > 0), "the meaning of a size of 0")
                                         : std::nullopt;
  return !copies ? select(size <= 0, own, size) : *copies ? own : size;
}

Results reshape(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const Extents given = use.sizes(1, "shape");
  const auto is_computed_size = [](const Extent& size) { return !size.is_fixed() && (size >= 0).always(); };
  const bool has_inferred = std::ranges::count(given, Extent(-1)) > 0;
  Extents shape = given;
  Extents is_inferred(shape.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool may_copy = !use.flag("allowzero") && axis < b.shape(x).size();
    if (is_computed_size(given[axis])) {
      if (may_copy) shape[axis] = size_or_copy(b, b.type(x), axis, given[axis]);
      continue;
    }
    if (may_copy) {
      shape[axis] = select(equal(clamp(given[axis], -1, 1), 0), b.shape(x)[axis], given[axis]);
    } else if (!use.flag("allowzero") && given[axis] == 0) {
      reject("the shape {} copies an axis that is not there", shape_text(given));
    }
    if (given[axis].is_fixed() || !has_inferred)
      is_inferred[axis] = equal(clamp(given[axis], -2, 0), -1).indicator();
    shape[axis] = select(is_inferred[axis] > 0, 1, shape[axis]);
  }
  const Extent inferred = std::accumulate(is_inferred.begin(), is_inferred.end(), Extent());
  if (inferred == 0) return {b.reshape(x, shape)};
  shape = b.checked(shape);
  const Extent rest = b.type(x).elements() / shape.product();
  require(b,
          shape.product() == 0
              ? Condition{-1}
              : (inferred <= 1) & equal(inferred * (rest * shape.product() - b.type(x).elements()), 0),
          "{} cannot be reshaped to {}", to_string(b.type(x)), shape_text(given));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = select(is_inferred[axis] > 0, rest, shape[axis]);
  return {b.reshape(x, shape)};
}

Results flatten(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const int64_t given = use.integer("axis", 1);
  const int axis = given == b.rank(x) ? b.rank(x) : checked_axis(given, b.rank(x));
  return {b.reshape(x, {b.shape(x).product(0, axis), b.shape(x).product(axis, b.rank(x))})};
}

bool is_one(Builder& b, const Extent& extent) {
  const std::optional<bool> known = b.decide(equal(extent, 1), "the rank of its result");
  return known ? *known : extent.fixed() == 1;
}

Results squeeze(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const std::vector<int> axes = checked_axes(use.moved_integers("axes", 1, 13).value_or(Shape()), b.rank(x));
  Extents shape;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const Extent& extent = b.shape(x)[axis];
    const bool dropped = axes.empty() ? is_one(b, extent) : std::ranges::count(axes, axis) > 0;
    if (dropped)
      b.unite(extent, 1,
              [&] { return fmt::format("axis {} of {} is not of extent 1", axis, to_string(b.type(x))); });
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
  Extents shape = b.shape(x);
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
  const auto starts = use.moved_sizes("starts", 1, 10);
  const auto ends = use.moved_sizes("ends", 2, 10);
  if (!starts || !ends) reject("\"starts\" or \"ends\" is missing");
  const size_t count = starts->size();
  if (count > b.shape(x).size()) reject("it slices {} axes of {}", count, to_string(b.type(x)));
  const auto named = use.moved_integers("axes", 3, 10);
  const std::vector<int> axes =
      named ? checked_axes(*named, b.rank(x)) : axis_range(0, static_cast<int>(count));
  const Extents steps = use.has(4) ? use.sizes(4, "steps") : Extents(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    reject("\"starts\", \"ends\", \"axes\" and \"steps\" differ in length");
  }

  op::Slice part = op::whole_slice(b.rank(x));
  Extents shape = b.shape(x);
  for (size_t i = 0; i < count; ++i) {
    const Extent extent = shape[axes[i]];
    const Extent longest = extent.is_fixed() ? max(extent, 1) : kMaxElements;
    const Extent step = clamp(steps[i], -longest, longest);
    require(b, !equal(step, 0), "a step is zero");
    if (extent == 0) continue;
    const Extent backwards = (step < 0).indicator();
    const auto bound = [&](Extent index, const Extent& least) {
      if (index.is_fixed()) index = clamp(index, -kMaxElements - 1, kMaxElements + 1);
      return min(max(select(index < 0, index + extent, index), least), extent - backwards);
    };
    const Extent start = bound((*starts)[i], 0);
    const Extent sign = 1 - 2 * backwards;
    part.starts[axes[i]] = start;
    part.steps[axes[i]] = step;
    shape[axes[i]] = max(ceil_div(sign * (bound((*ends)[i], -backwards) - start), sign * step), 0);
  }
  return {b.slice(x, part, shape)};
}

Results expand(OperatorUse& use) { return {use.builder.expand(use.tensor(0), use.sizes(1, "shape"))}; }

Results tile(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const Extents repeats = b.checked(use.sizes(1, "repeats"));
  if (std::ssize(repeats) != b.rank(x))
    reject("{} has no repeats {}", to_string(b.type(x)), shape_text(repeats));
  Extents spread;    // with an axis of extent 1 before each that repeats
  Extents repeated;  // and that axis broadcast
  Extents result;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    const Extent& extent = b.shape(x)[axis];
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
  const ValueType& type = use.builder.type(use.tensor(0));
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
  const Extents& s = b.shape(x);
  const Extent channels = s[1] / (k * k);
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
  const Extents& s = b.shape(x);
  const NodeId blocks = b.reshape(x, {s[0], s[1], s[2] / k, k, s[3] / k, k});
  const NodeId moved = use.choice("mode", {"DCR", "CRD"}) == "DCR" ? b.transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                                   : b.transpose(blocks, {0, 1, 3, 5, 2, 4});
  return {b.reshape(moved, {s[0], s[1] * k * k, s[2] / k, s[3] / k})};
}

constexpr Operator kOperators[] = {
    {"DepthToSpace", 1, "blocksize mode", depth_to_space, "", Foreign::kMoved},
    {"Dropout", 3, "is_test ratio seed", dropout, "not in training mode"},
    {"Expand", 2, "", expand, "", Foreign::kMoved},
    {"Flatten", 1, "axis", flatten, "", Foreign::kMoved},
    {"Identity", 1, "", identity, "", Foreign::kMoved},
    {"Reshape", 2, "allowzero", reshape, "", Foreign::kMoved},
    {"Slice", 5, "axes ends starts", slice, "", Foreign::kMoved},
    {"SpaceToDepth", 1, "blocksize mode", space_to_depth, "", Foreign::kMoved},
    {"Squeeze", 2, "axes", squeeze, "constant axes", Foreign::kMoved},
    {"Tile", 2, "", tile, "", Foreign::kMoved},
    {"Transpose", 1, "perm", transpose, "", Foreign::kMoved},
    {"Unsqueeze", 2, "axes", unsqueeze, "constant axes", Foreign::kMoved},
};

}  // namespace

std::span<const Operator> view_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
