#include "driver/precision/segments.h"

#include <algorithm>
#include <map>

#include "graph/passes/rewriter.h"

namespace graph_tune {
namespace {

Tensors gathered(const Segments::Values& values, const std::vector<NodeId>& ids) {
  Tensors tensors(ids.size());
  std::ranges::transform(ids, tensors.begin(), [&](NodeId id) { return values[id]; });
  return tensors;
}

}  // namespace

Segments::Segments(const Graph& graph, std::span<const NodeId> layers, const Workshop& workshop)
    : graph_(graph), last_use_(graph.size(), -1), segment_of_(graph.size(), -1) {
  const std::vector<int> uses = passes::count_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId input : graph[id].inputs) last_use_[input] = uses[id] > 0 ? id : last_use_[input];
  }
  for (const Port& output : graph.outputs) last_use_[output.node] = graph.size();
  NodeId first = 0;
  for (const NodeId layer : layers) {
    add_segment(first, layer);
    add_segment(layer, layer + 1);
    first = layer + 1;
  }
  add_segment(first, graph.size());
  for (const Segment& segment : segments_) executables_.push_back(workshop.compile(segment.graph));
}

void Segments::add_segment(NodeId first, NodeId end) {
  Segment segment;
  std::map<NodeId, NodeId> own;
  const auto is_given = [&](NodeId id) {
    return graph_[id].as<op::Constant>() != nullptr || graph_[id].as<op::Input>() != nullptr;
  };
  const auto translated = [&](NodeId id) {
    const Node& node = graph_[id];
    if (own.contains(id)) return own[id];
    if (node.as<op::Constant>() != nullptr) return own[id] = segment.graph.add(node);
    segment.inputs.push_back(id);
    segment.graph.inputs.push_back({node.name, segment.graph.add({op::Input{}, {}, node.type, node.name})});
    return own[id] = segment.graph.inputs.back().node;
  };
  for (NodeId id = first; id < end; ++id) {
    if (last_use_[id] < 0 || is_given(id)) continue;
    Node node = graph_[id];
    for (NodeId& input : node.inputs) input = translated(input);
    own[id] = segment.graph.add(std::move(node));
    segment_of_[id] = static_cast<int>(segments_.size());
    if (last_use_[id] < end) continue;
    segment.outputs.push_back(id);
    segment.graph.outputs.push_back({graph_[id].name, own[id]});
  }
  if (!segment.outputs.empty()) segments_.push_back(std::move(segment));
}

void Segments::run_segment(size_t number, Values& values) {
  const Segment& segment = segments_[number];
  const Tensors results = executables_[number].evaluate(gathered(values, segment.inputs));
  for (size_t i = 0; i < results.size(); ++i) values[segment.outputs[i]] = results[i];
}

Segments::Values Segments::run(const Tensors& inputs) {
  Values values(graph_.size());
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (const auto* constant = graph_[id].as<op::Constant>()) values[id] = constant->value;
  }
  for (size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs[i].node] = inputs[i];
  for (size_t number = 0; number < segments_.size(); ++number) run_segment(number, values);
  return values;
}

Tensors Segments::outputs_of(const Values& values) const {
  Tensors outputs;
  for (const Port& output : graph_.outputs) outputs.push_back(values[output.node]);
  return outputs;
}

Tensor Segments::run_layer(NodeId layer, Executable& variant, const Values& values) const {
  return variant.evaluate(gathered(values, segments_[segment_of_[layer]].inputs))[0];
}

Tensors Segments::run_from(NodeId layer, const Tensor& result, Values values) {
  std::vector<bool> changed(graph_.size());
  values[layer] = result;
  changed[layer] = true;
  for (size_t number = segment_of_[layer] + 1; number < segments_.size(); ++number) {
    const Segment& segment = segments_[number];
    if (std::ranges::none_of(segment.inputs, [&](NodeId id) { return changed[id]; })) continue;
    run_segment(number, values);
    for (const NodeId id : segment.outputs) changed[id] = true;
    for (const NodeId id : segment.inputs) {
      if (last_use_[id] <= segment.outputs.back()) values[id] = {};
    }
  }
  return outputs_of(values);
}

}  // namespace graph_tune
