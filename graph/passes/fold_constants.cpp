#include <algorithm>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"
#include "graph/reference.h"

namespace graph_tune::passes {
namespace {

bool is_empty(const Node& node) { return node.type.is_empty(); }

bool is_broadcast_constant(const Rewriter& graph, const Node& node) {
  return is_broadcast(node) && may_fold(node.op, 1, node.type) && graph.constant(node.inputs[0]) != nullptr;
}

bool is_known(const Rewriter& graph, NodeId id) {
  return graph[id].type.is_fixed() &&
         (graph.constant(id) != nullptr || is_empty(graph[id]) || is_broadcast_constant(graph, graph[id]));
}

Tensor value_of(const Rewriter& graph, NodeId known) {
  if (const Tensor* value = graph.constant(known)) return *value;
  const Node& node = graph[known];
  return is_empty(node) ? Tensor(node.type.fixed())
                        : evaluate(node.op, {graph.constant(node.inputs[0]), 1}, node.type.fixed());
}

bool is_foldable(const Rewriter& graph, const Node& node, bool keeps_mask) {
  int64_t elements = 0;
  for (const NodeId input : node.inputs) {
    if (!is_known(graph, input)) return false;
    const NodeId stored = is_broadcast(graph[input]) ? graph[input].inputs[0] : input;
    elements = std::max(elements, graph[stored].type.typical().elements());
  }
  return may_fold(node.op, node.inputs.size(), node.type) &&
         !(keeps_mask && makes_large_mask(node.op, elements, node.type));
}

// A Conv or MatMul that is not constant as a whole.
std::optional<NodeId> fold_product(Rewriter& graph, Node node) {
  if (is_empty(graph[node.inputs[0]])) {  // a sum of nothing
    const Expr epilogue = *epilogue_of(node);
    node.inputs.erase(node.inputs.begin());
    node.inputs[0] = graph.add_constant(Tensor({sum_type(epilogue), Shape(node.type.rank(), 1)}));
    return graph.add(op::Map{epilogue}, node.inputs, node.type);
  }
  // Weights are packed, which needs them whole.
  if (!is_broadcast_constant(graph, graph[node.inputs[1]])) return std::nullopt;
  node.inputs[1] = graph.add_constant(value_of(graph, node.inputs[1]));
  return graph.add(std::move(node));
}

std::optional<NodeId> fold(Rewriter& graph, const Node& node, bool keeps_mask) {
  if (node.as<op::Constant>() || node.as<op::Input>()) return std::nullopt;
  if (is_empty(node)) return graph.add(op::Constant{Tensor(node.type.typical())}, {}, node.type);
  if (is_broadcast_constant(graph, node)) return std::nullopt;
  if (is_foldable(graph, node, keeps_mask)) {
    std::vector<Tensor> values(node.inputs.size());
    std::ranges::transform(node.inputs, values.begin(), [&](NodeId input) { return value_of(graph, input); });
    return graph.add_constant(evaluate(node.op, values, node.type.fixed()));
  }
  if (node.as<op::Scatter>() && is_empty(graph[node.inputs[2]])) return node.inputs[0];
  return epilogue_of(node) != nullptr ? fold_product(graph, node) : std::nullopt;
}

}  // namespace

bool fold_constants(Graph& graph) {
  return rewrite(graph, [](Rewriter& built, const Node& node) { return fold(built, node, true); });
}

bool fold_unread_masks(Graph& graph) {
  std::vector<bool> varies(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    varies[id] = graph[id].as<op::Input>() != nullptr || graph[id].as<op::Load>() != nullptr ||
                 std::ranges::any_of(graph[id].inputs, [&](NodeId input) { return varies[input]; });
  }
  std::vector<bool> is_read(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!is_read[id] && graph[id].as<op::Attention>() == nullptr) continue;
    for (const NodeId input : graph[id].inputs) is_read[input] = !varies[input];
  }
  return rewrite(graph, [&](Rewriter& built, const Node& node) {
    return fold(built, node, is_read[built.source_id()]);
  });
}

}  // namespace graph_tune::passes
