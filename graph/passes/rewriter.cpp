#include "graph/passes/rewriter.h"

#include "graph/symbols.h"

namespace graph_tune::passes {

const Tensor* Rewriter::constant(NodeId id) const {
  const auto* constant = target_[id].as<op::Constant>();
  // The shape of an empty constant's tensor is only a typical one, if some extents vary.
  return constant != nullptr && target_[id].type.is_fixed() ? &constant->value : nullptr;
}

NodeId Rewriter::add(Node node) {
  uses_.push_back(1);
  return target_.add(std::move(node));
}

NodeId Rewriter::add(Op op, std::vector<NodeId> inputs, ValueType type) {
  return add({std::move(op), std::move(inputs), std::move(type), *source_name_});
}

NodeId Rewriter::add_constant(Tensor value) {
  ValueType type = value.type();
  return add(op::Constant{std::move(value)}, {}, std::move(type));
}

NodeId Rewriter::add_view(Op view, NodeId input, Extents shape) {
  return add(std::move(view), {input}, {target_[input].type.dtype, std::move(shape)});
}

std::vector<int> count_uses(const Graph& graph) {
  const std::vector<int> regions = regions_of(graph);
  std::vector<int> uses(graph.size());
  for (const Port& output : graph.outputs) ++uses[output.node];
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (has_effect(graph[id].op)) ++uses[id];
    if (uses[id] == 0) continue;
    for (const NodeId input : graph[id].inputs) uses[input] += regions[input] == regions[id] ? 1 : 2;
  }
  return uses;
}

bool rewrite(Graph& graph, const Rewriter::Rule& rule) {
  const std::vector<int> uses = count_uses(graph);
  Rewriter rewriter;
  rewriter.translated_.assign(graph.size(), -1);
  bool changed = false;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const bool is_input = graph[id].as<op::Input>() != nullptr;
    if (uses[id] == 0 && !is_input) continue;
    Node node = graph[id];
    for (NodeId& input : node.inputs) input = rewriter.translated_[input];
    rewriter.source_id_ = id;
    rewriter.source_name_ = &graph[id].name;
    const NodeId first_new = rewriter.target_.size();
    const std::optional<NodeId> replacement = node.as<op::Control>() ? std::nullopt : rule(rewriter, node);
    const NodeId result = replacement ? *replacement : rewriter.add(std::move(node));
    rewriter.uses_[result] = uses[id] + (result < first_new ? rewriter.uses_[result] : 0);
    rewriter.translated_[id] = result;
    changed = changed || replacement.has_value();
  }
  Graph& target = rewriter.target_;
  for (const Port& port : graph.inputs) target.inputs.push_back({port.name, rewriter.translated(port.node)});
  for (const Port& port : graph.outputs)
    target.outputs.push_back({port.name, rewriter.translated(port.node)});
  graph = std::move(target);
  return changed;
}

}  // namespace graph_tune::passes
