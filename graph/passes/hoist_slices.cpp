#include "graph/passes/all.h"

#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// One position along one axis.
struct Row {
  int axis;
  Extent position;
};

// The axis of `from` that a Reshape to `to` leaves as this one.
std::optional<int> axis_before(const Extents& from, const Extents& to, int axis) {
  for (int own = 0; own < std::ssize(from); ++own) {
    if (from[own] == to[axis] && from.product(0, own) == to.product(0, axis)) return own;
  }
  return std::nullopt;
}

// For each input, the axis that runs with the result's, or -1 if every row needs all of it. Nothing unless
// the node computes its rows apart.
std::optional<std::vector<int>> axes_before(const Rewriter& graph, const Node& node, int axis) {
  if (const auto* transpose = node.as<op::Transpose>()) return std::vector{transpose->permutation[axis]};
  if (node.as<op::Reshape>() != nullptr) {
    const auto before = axis_before(graph.shape(node.inputs[0]), node.type.shape, axis);
    return before ? std::optional(std::vector{*before}) : std::nullopt;
  }
  const auto* map = node.as<op::Map>();
  const bool has_rows = map != nullptr ? std::ranges::count(map->axes, axis) == 0 && !has_position(map->expr)
                                       : node.as<op::MatMul>() != nullptr && axis == node.type.rank() - 2;
  if (!has_rows) return std::nullopt;
  std::vector<int> axes;
  for (const NodeId input : node.inputs) {
    const bool are_weights = map == nullptr && axes.size() == 1;
    axes.push_back(are_weights || graph.shape(input)[axis] == 1 ? -1 : axis);
  }
  return axes;
}

NodeId slice_of(Rewriter& graph, NodeId id, const Row& row) {
  Extents shape = graph.shape(id);
  op::Slice slice = op::whole_slice(shape.size());
  slice.starts[row.axis] = row.position;
  shape[row.axis] = 1;
  return graph.add_view(slice, id, shape);
}

// Nothing if the node has to be computed whole. Recursion ends at a value with several readers; their slices
// are merged before the next round.
std::optional<NodeId> computed_row(Rewriter& graph, NodeId id, const Row& row, int depth) {
  constexpr int kDeepest = 64;
  Node node = graph[id];
  const auto axes =
      graph.has_one_use(id) && depth < kDeepest ? axes_before(graph, node, row.axis) : std::nullopt;
  if (!axes) return std::nullopt;
  for (size_t i = 0; i < axes->size(); ++i) {
    if ((*axes)[i] < 0) continue;
    const Row own{(*axes)[i], row.position};
    const std::optional<NodeId> computed = computed_row(graph, node.inputs[i], own, depth + 1);
    node.inputs[i] = computed ? *computed : slice_of(graph, node.inputs[i], own);
  }
  node.type.shape[row.axis] = 1;
  return graph.add(std::move(node));
}

// For each node, whether a MatMul is reached through nodes that may compute their rows apart.
std::vector<bool> follows_product(const Graph& graph) {
  std::vector<bool> follows(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool passes_on = node.as<op::Map>() != nullptr || is_view(node.op);
    follows[id] =
        node.as<op::MatMul>() != nullptr ||
        (passes_on && std::ranges::any_of(node.inputs, [&](NodeId input) { return follows[input]; }));
  }
  return follows;
}

}  // namespace

bool hoist_slices(Graph& source) {
  const std::vector<bool> follows = follows_product(source);
  return rewrite(source, [&](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    const auto* slice = node.as<op::Slice>();
    if (slice == nullptr || !follows[graph.source_id()] || node.type.is_empty()) return std::nullopt;
    std::vector<Row> rows;
    for (int axis = 0; axis < node.type.rank(); ++axis) {
      if (node.type.shape[axis] != graph.shape(node.inputs[0])[axis] || slice->steps[axis] != 1)
        rows.push_back({axis, slice->starts[axis]});
    }
    if (rows.size() != 1 || node.type.shape[rows[0].axis] != 1) return std::nullopt;
    return computed_row(graph, node.inputs[0], rows[0], 0);
  });
}

}  // namespace graph_tune::passes
