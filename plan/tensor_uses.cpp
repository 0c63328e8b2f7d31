#include "plan/tensor_uses.h"

#include <algorithm>
#include <tuple>

namespace graph_tune {
namespace {

// Whether some view of the tensor is mere addressing of the dense version, and needs a copy of the padded
// one.
bool padding_costs_a_copy(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, Version dense,
                          Version padded) {
  std::vector<std::tuple<NodeId, Version, Version>> work = {{id, std::move(dense), std::move(padded)}};
  while (!work.empty()) {
    const auto [source, without_gaps, with_gaps] = std::move(work.back());
    work.pop_back();
    for (const NodeId reader : uses[source].readers) {
      if (!is_view(graph[reader].op)) continue;
      auto dense_view = viewed(graph, reader, without_gaps);
      if (!dense_view) continue;
      auto padded_view = viewed(graph, reader, with_gaps);
      if (!padded_view) return true;
      work.emplace_back(reader, std::move(*dense_view), std::move(*padded_view));
    }
  }
  return false;
}

void add_delivery(const Graph& graph, int port, std::vector<TensorUse>& uses) {
  NodeId id = graph.outputs[port].node;
  if (graph[id].type.is_empty()) return;
  Layout layout = plain_layout(graph[id].type.rank());
  while (graph[id].as<op::Reshape>() != nullptr || graph[id].as<op::Transpose>() != nullptr) {
    auto before = layout_before(graph, id, layout);
    // The output needs its shape before it is written.
    if (!before || uses[graph[id].inputs[0]].basic_block != uses[id].basic_block) break;
    layout = std::move(*before);
    id = graph[id].inputs[0];
  }
  uses[id].deliveries.push_back({port, std::move(layout)});
}

}  // namespace

std::vector<TensorUse> tensor_uses(const Graph& graph) {
  std::vector<TensorUse> uses(graph.size());
  for (int id = 0, basic_block = 0; id < graph.size(); ++id) {
    const auto* control = graph[id].as<op::Control>();
    uses[id].basic_block = basic_block +=
        control != nullptr && control->kind != op::Control::Kind::kRequire ? 1 : 0;
    uses[id].is_stored = graph[id].as<op::Store>() != nullptr;
  }
  for (int port = 0; port < graph.outputs.size(); ++port) add_delivery(graph, port, uses);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!uses[id].live()) continue;
    const Node& node = graph[id];
    std::ranges::reverse(uses[id].readers);
    uses[id].unpadded |= needs_dense_result(node);
    for (int i = 0; i < node.inputs.size(); ++i) {
      TensorUse& input = uses[node.inputs[i]];
      if (input.readers.empty() || input.readers.back() != id) input.readers.push_back(id);
      input.unpadded |= needs_dense_input(node, i) || (is_view(node.op) && uses[id].unpadded);
    }
  }
  return uses;
}

OwnHome own_home(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, const Layout& layout) {
  const ValueType& type = graph[id].type;
  const TensorUse& use = uses[id];
  const Version dense = dense_version(type.shape, layout);
  if (is_join(graph[id].op) && !graph[id].as<op::Concat>()) return {dense};
  const auto delivery = std::ranges::find(use.deliveries, layout, &Delivery::layout);
  if (delivery != use.deliveries.end()) return {dense, delivery->port};
  const Version padded = version_at(type.shape, padded_placement(type, layout));
  const bool keeps_dense =
      use.unpadded || (!padded.dense && padding_costs_a_copy(graph, uses, id, dense, padded));
  return {keeps_dense ? dense : padded};
}

bool is_kernel(const Node& node) {
  return !node.inputs.empty() ? !is_view(node.op) && !is_join(node.op)
                              : node.as<op::Map>() || node.as<op::Integers>();
}

// A variable may change while others still read the tensor.
bool may_lie_in(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, NodeId join) {
  if (needs_dense_result(graph[id]) || graph[id].as<op::Load>() ||
      uses[id].basic_block != uses[join].basic_block)
    return false;
  return graph[join].as<op::Concat>() ||
         (is_kernel(graph[id]) && uses[id].readers.size() == 1 && uses[id].deliveries.empty());
}

std::vector<std::pair<NodeId, NodeId>> variable_pairs(const Graph& graph) {
  std::map<int, NodeId> firsts;
  std::vector<std::pair<NodeId, NodeId>> pairs;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto* store = graph[id].as<op::Store>();
    const auto* load = graph[id].as<op::Load>();
    if (store == nullptr && load == nullptr) continue;
    const auto [first, is_new] = firsts.try_emplace(store != nullptr ? store->variable : load->variable, id);
    if (!is_new) pairs.emplace_back(first->second, id);
  }
  return pairs;
}

bool layouts_agree(const Layout& a, const Layout& b) {
  const auto is_plain = [](const Layout& layout) {
    return layout.block == 0 && std::ranges::is_sorted(layout.order);
  };
  return a == b || (is_plain(a) && is_plain(b));
}

bool fuses_into(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, NodeId next) {
  const std::vector<NodeId>& inputs = graph[next].inputs;
  return is_kernel(graph[id]) && uses[id].deliveries.empty() && uses[id].readers == std::vector{next} &&
         inputs[0] == id && std::ranges::count(inputs, id) == 1 &&
         uses[id].basic_block == uses[next].basic_block;
}

bool needs_dense_input(const Node& node, int input) {
  if (node.as<op::Append>()) return input == 0;
  return is_plain_cpp(node.op) || ((node.as<op::Gather>() || node.as<op::Resample>()) && input > 0);
}

bool needs_dense_result(const Node& node) {
  return is_plain_cpp(node.op) || node.as<op::Gather>() || node.as<op::Append>();
}

NodeWorkload workload_of(const Graph& graph, std::span<const NodeId> chain) {
  NodeWorkload result;
  Workload& workload = result.workload;
  for (const NodeId id : chain) {
    const Node& node = graph[id];
    Stage stage = stage_of(node.op, {}, node.type);
    for (const NodeId input : node.inputs) {
      if (id != chain.front() && stage.inputs.empty()) {
        stage.inputs.push_back(Stage::kPrevious);
        continue;
      }
      const Node& source = graph[input];
      stage.inputs.push_back(static_cast<int>(workload.operands.size()));
      workload.operands.push_back(
          operand_of(source.type, plain_layout(source.type.rank()), source.as<op::Constant>() != nullptr));
      result.operands.push_back(input);
    }
    workload.stages.push_back(std::move(stage));
  }
  workload.layout = plain_layout(workload.type().rank());
  return result;
}

}  // namespace graph_tune
