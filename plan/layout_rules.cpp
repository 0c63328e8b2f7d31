#include "plan/layout_rules.h"

#include <algorithm>
#include <cstdlib>

#include "graph/passes/views.h"

namespace graph_tune {
namespace {

std::vector<int> longer_axes(const Extents& shape, std::vector<int> order) {
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  return order;
}

// The order in which these strides leave no gaps, whatever the symbols, if there is one.
std::optional<Layout> dense_order(const Extents& shape, const Extents& strides) {
  Layout layout = plain_layout(static_cast<int>(shape.size()));
  Extent next = 1;
  for (auto place = layout.order.rbegin(); place != layout.order.rend(); ++place) {
    const auto axis = std::find_if(place, layout.order.rend(),
                                   [&](int other) { return shape[other] == 1 || strides[other] == next; });
    if (axis == layout.order.rend()) return std::nullopt;
    std::iter_swap(place, axis);
    next *= shape[*place];
  }
  return canonical_layout(shape, layout);
}

// Only a guess where strides vary, since typical ones may tie. A broadcast axis says as little about the
// order as one of extent 1.
Layout order_of_strides(const Extents& shape, const Extents& strides) {
  Extents varying = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0) varying[axis] = 1;
  }
  Layout layout = plain_layout(static_cast<int>(shape.size()));
  std::ranges::sort(layout.order, std::greater(),
                    [&](int axis) { return std::abs(strides[axis].typical()); });
  return canonical_layout(shape, canonical_layout(varying, layout));
}

}  // namespace

Layout canonical_layout(const Extents& shape, const Layout& layout) {
  const int rank = static_cast<int>(shape.size());
  Layout result = plain_layout(rank);
  if (layout.order.size() != rank || layout == result || std::ranges::count(shape, Extent(0)) > 0)
    return result;
  if (layout.block > 0) {
    const bool has_pixels =
        std::any_of(shape.begin() + 2, shape.end(), [](const Extent& n) { return n != 1; });
    return has_pixels && shape[1].is_fixed() && shape[1].fixed() > layout.block
               ? layout
               : canonical_layout(shape, channels_last_layout(rank));
  }
  const std::vector<int> axes = longer_axes(shape, layout.order);
  if (std::ranges::is_sorted(axes)) return result;
  if (Layout last = channels_last_layout(rank); axes == longer_axes(shape, last.order)) return last;
  auto next = axes.begin();
  for (int& axis : result.order) {
    if (shape[axis] != 1) axis = *next++;
  }
  return result;
}

Version version_at(const Extents& shape, Placement placement) {
  const int block = placement.block;
  if (const auto order = block > 0 ? std::nullopt : dense_order(shape, placement.strides)) {
    Version version = dense_version(shape, *order);
    version.placement.offset = placement.offset;
    return version;
  }
  Layout layout = block > 0 ? blocked_layout(static_cast<int>(shape.size()), block)
                            : order_of_strides(shape, placement.strides);
  Extent next = std::max(block, 1);
  for (auto axis = layout.order.rbegin(); axis != layout.order.rend(); ++axis) {
    if (block > 0 && *axis == 1) {
      next = placement.block_stride * ((shape[1] + block - 1) / block);
      continue;
    }
    if (shape[*axis] == 1) placement.strides[*axis] = next;
    const Extent& stride = placement.strides[*axis];
    const Extent reach = (stride.typical() < 0 ? -stride : stride) * shape[*axis];
    if (stride == next || reach.typical() >= next.typical()) next = reach;
  }
  const Placement dense = dense_placement(shape, layout);
  const bool is_dense = placement.strides == dense.strides && placement.block_stride == dense.block_stride;
  return {std::move(layout), std::move(placement), is_dense};
}

Version dense_version(const Extents& shape, const Layout& layout) {
  return {layout, dense_placement(shape, layout), true};
}

std::optional<Version> viewed(const Graph& graph, NodeId view, const Version& input) {
  const Node& node = graph[view];
  auto placement =
      view_placement(node.op, graph[node.inputs[0]].type.shape, input.placement, node.type.shape);
  if (!placement) return std::nullopt;
  return version_at(node.type.shape, std::move(*placement));
}

std::optional<Layout> layout_before(const Graph& graph, NodeId view, const Layout& result) {
  const Node& node = graph[view];
  const Extents& input = graph[node.inputs[0]].type.shape;
  if (node.as<op::Slice>() != nullptr) return canonical_layout(input, result);
  Op inverse = op::Reshape{};
  if (const auto* transpose = node.as<op::Transpose>()) {
    inverse = op::Transpose{passes::inverse_of(transpose->permutation)};
  }
  auto placement = view_placement(inverse, node.type.shape, dense_placement(node.type.shape, result), input);
  if (!placement) return std::nullopt;
  const Version before = version_at(input, std::move(*placement));
  if (!before.dense && result.block == 0) return std::nullopt;
  return canonical_layout(input, before.layout);
}

std::optional<std::vector<Version>> slots_of(const Graph& graph, NodeId concat, const Version& whole) {
  const Node& node = graph[concat];
  if (node.as<op::Concat>() == nullptr) return std::vector(node.inputs.size(), whole);
  const int axis = std::get<op::Concat>(node.op).axis;
  op::Slice slice = op::whole_slice(node.type.rank());
  std::vector<Version> slots;
  for (const NodeId field : node.inputs) {
    const ValueType& type = graph[field].type;
    if (type.is_empty()) {
      slots.emplace_back();
      continue;
    }
    auto placement = view_placement(slice, node.type.shape, whole.placement, type.shape);
    if (!placement) return std::nullopt;
    slots.push_back(version_at(type.shape, std::move(*placement)));
    slice.starts[axis] += type.shape[axis];
  }
  return slots;
}

}  // namespace graph_tune
