#include <algorithm>
#include <numeric>

#include "graph/passes/all.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

bool is_zeros(const Rewriter& graph, NodeId id) {
  const Tensor* value = graph.constant(is_broadcast(graph[id]) ? graph[id].inputs[0] : id);
  if (value == nullptr || value->type().elements() == 0) return false;
  const Tensor numbers = converted(*value, DType::kFloat32);
  return std::ranges::all_of(numbers.values<float>(), [](float x) { return x == 0; });
}

// If `data` is one tensor between zeros along a spatial axis, makes it that tensor and widens the padding.
// The padding after it follows from the result's shape. The convolution's axis i is axis order[i] of `data`.
bool unwrap(const Rewriter& graph, NodeId& data, const std::vector<int>& order, Window& window) {
  const auto* concat = graph[data].as<op::Concat>();
  const int axis = concat != nullptr ? inverse_of(order)[concat->axis] : 0;
  if (axis < 2) return false;
  const std::vector<NodeId>& fields = graph[data].inputs;
  const auto zeros = [&](NodeId field) { return is_zeros(graph, field); };
  const auto inner = std::ranges::find_if_not(fields, zeros);
  if (inner == fields.end() || !std::all_of(inner + 1, fields.end(), zeros)) return false;
  Extent pad = window[axis - 2].pad;
  for (auto field = fields.begin(); field != inner; ++field) pad += graph.shape(*field)[concat->axis];
  if (!pad.is_fixed()) return false;
  window[axis - 2].pad = pad.fixed();
  data = *inner;
  return true;
}

std::optional<NodeId> fold(Rewriter& graph, const Node& node) {
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr || conv->transposed) return std::nullopt;
  // A channels-last model pads before it transposes.
  const auto* transpose = graph[node.inputs[0]].as<op::Transpose>();
  const NodeId padded = transpose != nullptr ? graph[node.inputs[0]].inputs[0] : node.inputs[0];
  if (!graph[padded].as<op::Concat>()) return std::nullopt;
  std::vector<int> order(node.type.rank());
  std::iota(order.begin(), order.end(), 0);
  if (transpose != nullptr) order = transpose->permutation;

  Node folded = node;
  NodeId data = padded;
  while (unwrap(graph, data, order, std::get<op::Conv>(folded.op).window)) {
  }
  if (data == padded) return std::nullopt;
  folded.inputs[0] = transpose != nullptr ? add_transpose(graph, data, order) : data;
  return graph.add(std::move(folded));
}

}  // namespace

bool fold_padding(Graph& graph) { return rewrite(graph, fold); }

}  // namespace graph_tune::passes
