#include "graph/passes/all.h"

#include <numeric>
#include <utility>
#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// The shape with `axis` cut in two, of which the second has `repeats`. An axis that broadcasts still does.
Extents cut(Extents shape, int axis, const Extent& repeats) {
  const Extent inner = shape[axis] == 1 ? shape[axis] : repeats;
  shape[axis] = shape[axis] / inner;
  shape.insert(shape.begin() + axis + 1, inner);
  return shape;
}

// The batch axis into which the Reshape `merged` merges the one axis that its input repeats, or -1.
int merged_axis(const Rewriter& graph, NodeId merged) {
  const Node& repeated = graph[graph[merged].inputs[0]];
  for (int axis = 0; is_broadcast(repeated) && axis + 3 < repeated.type.rank(); ++axis) {
    const Extent& repeats = repeated.type.shape[axis + 1];
    if (repeated.as<op::Slice>()->steps[axis + 1] == 0 && repeats.is_fixed() &&
        graph[merged].type.rank() + 1 == repeated.type.rank() &&
        cut(graph.shape(merged), axis, repeats) == repeated.type.shape)
      return axis;
  }
  return -1;
}

std::optional<NodeId> share(Rewriter& graph, const Node& node) {
  if (!node.as<op::MatMul>() || node.type.is_empty()) return std::nullopt;
  const auto* transpose = graph[node.inputs[1]].as<op::Transpose>();
  if (transpose != nullptr &&
      !std::is_sorted(transpose->permutation.begin(), transpose->permutation.end() - 1))
    return std::nullopt;
  if (transpose != nullptr && transpose->permutation.back() != node.type.rank() - 2) return std::nullopt;
  const NodeId merged = transpose != nullptr ? graph[node.inputs[1]].inputs[0] : node.inputs[1];
  const int axis = graph[merged].as<op::Reshape>() ? merged_axis(graph, merged) : -1;
  if (axis < 0) return std::nullopt;

  Node single = graph[graph[merged].inputs[0]];
  const Extent repeats = std::exchange(single.type.shape[axis + 1], 1);
  Node product = node;
  product.type.shape = cut(node.type.shape, axis, repeats);
  std::vector<int> swapped(product.type.rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  if (transpose != nullptr) std::swap(swapped.back(), swapped[swapped.size() - 2]);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    NodeId& input = product.inputs[i];
    input =
        i == 1 ? add_transpose(graph, graph.add_view(single.op, single.inputs[0], single.type.shape), swapped)
               : graph.add_view(op::Reshape{}, input, cut(graph.shape(input), axis, repeats));
  }
  return graph.add_view(op::Reshape{}, graph.add(std::move(product)), node.type.shape);
}

}  // namespace

bool share_heads(Graph& graph) { return rewrite(graph, share); }

}  // namespace graph_tune::passes
