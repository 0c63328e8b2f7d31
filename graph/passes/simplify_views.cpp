#include <algorithm>

#include "graph/passes/all.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// Whether the elements stay in their row-major order.
bool is_reshape(const Node& node) {
  const auto* transpose = node.as<op::Transpose>();
  if (transpose == nullptr) return node.as<op::Reshape>() != nullptr;
  int last = -1;
  for (int axis = 0; axis < node.type.rank(); ++axis) {
    if (node.type.shape[axis] == 1) continue;
    if (transpose->permutation[axis] < last) return false;
    last = transpose->permutation[axis];
  }
  return true;
}

std::optional<NodeId> simplify_reshape(Rewriter& graph, const Node& node) {
  const NodeId input = node.inputs[0];
  if (graph.shape(input) == node.type.shape) return input;
  if (!is_reshape(graph[input])) return std::nullopt;
  const NodeId source = graph[input].inputs[0];
  return graph.shape(source) == node.type.shape ? source
                                                : graph.add_view(op::Reshape{}, source, node.type.shape);
}

std::optional<NodeId> simplify_transpose(Rewriter& graph, const Node& node) {
  const Node& input = graph[node.inputs[0]];
  const auto* first = input.as<op::Transpose>();
  if (first == nullptr) return is_reshape(node) ? simplify_reshape(graph, node) : std::nullopt;
  std::vector<int> permutation = node.as<op::Transpose>()->permutation;
  for (int& axis : permutation) axis = first->permutation[axis];
  return std::ranges::is_sorted(permutation) ? input.inputs[0]
                                             : add_transpose(graph, input.inputs[0], permutation);
}

std::optional<NodeId> simplify_slice(Rewriter& graph, const Node& node) {
  const op::Slice& original = *node.as<op::Slice>();
  const Extents& shape = node.type.shape;
  op::Slice slice = original;
  NodeId source = node.inputs[0];
  const auto* first = graph[source].as<op::Slice>();
  if (first != nullptr) source = graph[source].inputs[0];
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (first != nullptr) slice.starts[axis] = first->starts[axis] + slice.starts[axis] * first->steps[axis];
    // A step that is never taken is 1, so that equal slices look equal.
    slice.steps[axis] = shape[axis] == 1
                            ? Extent(1)
                            : slice.steps[axis] * (first != nullptr ? first->steps[axis] : Extent(1));
  }
  if (graph.shape(source) == shape && slice.steps == Extents(shape.size(), 1)) return source;
  if (first == nullptr && slice.steps == original.steps) return std::nullopt;
  return graph.add_view(slice, source, shape);
}

std::optional<NodeId> gather_as_slice(Rewriter& graph, const Node& node) {
  const Tensor* indices = graph.constant(node.inputs[1]);
  if (indices == nullptr || !graph.shape(node.inputs[0])[node.as<op::Gather>()->axis].is_fixed())
    return std::nullopt;
  const int axis = node.as<op::Gather>()->axis;
  Extents shape = graph.shape(node.inputs[0]);
  const int64_t extent = shape[axis].fixed();
  op::Slice slice = op::whole_slice(shape.size());
  shape[axis] = indices->type().elements();
  for (int64_t i = 0; i < shape[axis].fixed(); ++i) {
    int64_t index =
        indices->dtype() == DType::kInt32 ? indices->values<int32_t>()[i] : indices->values<int64_t>()[i];
    if (index < -extent || index >= extent) return std::nullopt;  // the run reports it
    if (index < 0) index += extent;
    if (i == 0) slice.starts[axis] = index;
    if (i == 1) slice.steps[axis] = index - slice.starts[axis];
    if (index != slice.starts[axis] + i * slice.steps[axis]) return std::nullopt;
  }
  const NodeId sliced = graph.add_view(slice, node.inputs[0], shape);
  return shape == node.type.shape ? sliced : graph.add_view(op::Reshape{}, sliced, node.type.shape);
}

}  // namespace

bool simplify_views(Graph& source) {
  return rewrite(source, [](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    if (node.type.is_empty()) return std::nullopt;
    if (node.as<op::Reshape>()) return simplify_reshape(graph, node);
    if (node.as<op::Transpose>()) return simplify_transpose(graph, node);
    if (node.as<op::Slice>()) return simplify_slice(graph, node);
    return node.as<op::Gather>() ? gather_as_slice(graph, node) : std::nullopt;
  });
}

}  // namespace graph_tune::passes
