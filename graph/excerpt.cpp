#include "graph/excerpt.h"

#include <map>

namespace graph_tune {

Graph excerpt(const Graph& graph, std::span<const NodeId> nodes) {
  Graph part;
  std::map<NodeId, NodeId> own;
  const auto add_operand = [&](const Node& operand) {
    if (operand.as<op::Constant>() != nullptr) return part.add(operand);
    part.inputs.push_back({operand.name, part.add({op::Input{}, {}, operand.type, operand.name})});
    return part.inputs.back().node;
  };
  for (const NodeId id : nodes) {
    Node node = graph[id];
    for (NodeId& input : node.inputs) {
      if (!own.contains(input)) own[input] = add_operand(graph[input]);
      input = own[input];
    }
    own[id] = part.add(std::move(node));
  }
  part.outputs.push_back({graph[nodes.back()].name, own[nodes.back()]});
  return part;
}

}  // namespace graph_tune
