// For each token, a decoder copies its past keys and values into the present ones, which are outputs. If
// attention reads the past instead, the copy need not pass through the CPU's caches, and takes a third less
// time.
#include <algorithm>
#include <set>

#include "graph/passes/all.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// A small model may stay in the caches from token to token, and so may its keys and values. One with many
// weights takes at least 32 MiB, even at 4 bits each.
bool has_many_weights(const Graph& graph) {
  constexpr int64_t kMany = 64 << 20;
  int64_t weights = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.as<op::MatMul>() && graph[node.inputs[1]].as<op::Constant>())
      weights += (graph[node.inputs[0]].type.shape.back() * node.type.shape.back()).typical();
  }
  return weights >= kMany;
}

NodeId past_of(const Graph& graph, NodeId present) { return graph[present].inputs[0]; }
const Extent& rows_of(const Graph& graph, NodeId id) { return graph[id].type.shape.end()[-2]; }

// The output that holds these keys or values, if it is an input with more rows joined to it.
std::optional<NodeId> present_of(const Graph& graph, NodeId operand) {
  const NodeId id = graph[operand].as<op::Reshape>() ? graph[operand].inputs[0] : operand;
  const auto* concat = graph[id].as<op::Concat>();
  if (concat == nullptr || concat->axis != graph[id].type.rank() - 2 ||
      !has_same_matrices(graph[id].type.shape, graph[operand].type.shape) ||
      std::ranges::count(graph.outputs, id, &Port::node) == 0)
    return std::nullopt;
  const Node& past = graph[past_of(graph, id)];
  return past.as<op::Input>() && !past.type.is_empty() ? std::optional(id) : std::nullopt;
}

// The outputs that hold an attention's keys and its values. It is empty unless both have a past of one
// length.
std::vector<NodeId> presents_of(const Graph& graph, const Node& node) {
  const auto* attention = node.as<op::Attention>();
  if (attention == nullptr || attention->packing != op::Attention::Packing::kNone) return {};
  const std::optional<NodeId> keys = present_of(graph, node.inputs[1]);
  const std::optional<NodeId> values = present_of(graph, node.inputs[2]);
  if (!keys || !values || rows_of(graph, past_of(graph, *keys)) != rows_of(graph, past_of(graph, *values)))
    return {};
  return {*keys, *values};
}

}  // namespace

bool read_past(Graph& source) {
  if (!has_many_weights(source)) return false;
  std::set<NodeId> presents;
  for (NodeId id = 0; id < source.size(); ++id) {
    for (const NodeId present : presents_of(source, source[id])) presents.insert(present);
  }
  return !presents.empty() && rewrite(source, [&](Rewriter& graph, Node node) -> std::optional<NodeId> {
    if (presents.contains(graph.source_id())) {
      std::get<op::Concat>(node.op).streams_first_field = true;
      return graph.add(std::move(node));
    }
    const std::vector<NodeId> own = presents_of(source, source[graph.source_id()]);
    if (own.empty()) return std::nullopt;
    for (const int i : {0, 1}) {
      const NodeId past = past_of(source, own[i]);
      Extents shape = graph.shape(node.inputs[1 + i]);
      shape.end()[-2] = rows_of(source, past);
      node.inputs.push_back(graph.add_view(op::Reshape{}, graph.translated(past), shape));
    }
    std::get<op::Attention>(node.op).has_past = true;
    return graph.add(std::move(node));
  });
}

}  // namespace graph_tune::passes
