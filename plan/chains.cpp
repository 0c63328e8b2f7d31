#include "plan/chains.h"

#include <algorithm>

#include "plan/tensor_uses.h"

namespace graph_tune {

namespace {

// Smaller results stay in the first-level cache without help.
constexpr int64_t kSmallestInner = 8 << 10;  // elements
constexpr size_t kLongestChain = 3;

bool is_chained(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kUint8 || dtype == DType::kInt8 ||
         dtype == DType::kInt16;
}

bool runs_in_strips(const Workload& chain, size_t index, const ChainAxes& axes) {
  const Stage& stage = chain.stages[index];
  const auto previous = std::ranges::count(stage.inputs, Stage::kPrevious);
  if (stage.inputs.empty() || previous != (index > 0 ? 1 : 0)) return false;
  if (index > 0 && stage.inputs[0] != Stage::kPrevious) return false;
  const TensorType& input = index > 0 ? chain.stages[index - 1].type : chain.operands[stage.inputs[0]].type;
  const Extents extents =
      index > 0 ? chain.stages[index - 1].extents() : chain.operands[stage.inputs[0]].extents();
  const int rank = chain.type().rank();
  if (!is_chained(stage.type.dtype) || !is_chained(input.dtype) || stage.type.rank() != rank ||
      (axes.of_images ? rank != 4 : rank < 2)) {
    return false;
  }
  if (const auto* map = std::get_if<op::Map>(&stage.op)) {
    const int channel_axis = axes.of_images ? 1 : rank - 1;
    if (index == 0 && map->axes.empty()) return true;  // any of its operands may be broadcast
    return extents == stage.extents() && (map->axes.empty() || map->axes == std::vector{channel_axis});
  }
  if (const auto* conv = std::get_if<op::Conv>(&stage.op)) return !conv->transposed;
  if (!std::holds_alternative<op::MatMul>(stage.op)) return std::holds_alternative<op::Pool>(stage.op);
  return !axes.of_images && std::equal(extents.begin(), extents.end() - 1, stage.extents().begin());
}

// Whether each result is a sum over channels. Such a stage waits for arithmetic, and any other for memory.
bool is_product(const Node& node) {
  const auto* conv = node.as<op::Conv>();
  return node.as<op::MatMul>() != nullptr || (conv != nullptr && conv->groups < node.type.shape[1].fixed());
}

// What a link saves is the trip of the inner result through memory. That shows where one side waits for
// memory, or where the result is larger than what it was made from. A product with a window needs more rows
// at a time than a strip has, to be worth a pass over its weights.
bool may_pay(const Graph& graph, const Node& writer, const Node& reader) {
  if (row_window(reader.op).size == 1 && writer.as<op::Conv>() == nullptr &&
      grows_as_a_square(writer.type.shape))
    return true;
  if (writer.type.typical().elements() < kSmallestInner ||
      (is_product(reader) && row_window(reader.op).size > 1))
    return false;
  return !is_product(writer) || !is_product(reader) ||
         writer.type.typical().elements() > graph[writer.inputs[0]].type.typical().elements();
}

}  // namespace

bool grows_as_a_square(const Extents& shape) {
  return shape.size() >= 2 && !shape.back().is_fixed() && !shape.end()[-2].is_fixed();
}

ChainAxes chain_axes(const Workload& chain) {
  const bool of_images = std::ranges::any_of(chain.stages, [](const Stage& stage) {
    return std::holds_alternative<op::Conv>(stage.op) || std::holds_alternative<op::Pool>(stage.op);
  });
  const int row_axis = chain.type().rank() - 2;
  return {of_images, of_images ? 1 : row_axis, row_axis};
}

WindowAxis row_window(const Op& op) {
  if (const auto* conv = std::get_if<op::Conv>(&op)) return conv->window.front();
  if (const auto* pool = std::get_if<op::Pool>(&op)) return pool->window.front();
  return {};
}

bool runs_in_strips(const Workload& chain) {
  const ChainAxes axes = chain_axes(chain);
  for (size_t i = 0; i < chain.stages.size(); ++i) {
    if (!runs_in_strips(chain, i, axes)) return false;
  }
  return true;
}

std::vector<std::vector<NodeId>> propose_chains(const Graph& graph) {
  const std::vector<TensorUse> uses = tensor_uses(graph);
  std::vector<std::vector<NodeId>> chains;
  for (NodeId first = 0; first < graph.size(); ++first) {
    std::vector<NodeId> nodes = {first};
    bool has_layer = graph[first].as<op::Map>() == nullptr;
    while (nodes.size() < kLongestChain && uses[nodes.back()].readers.size() == 1) {
      const NodeId next = uses[nodes.back()].readers[0];
      if (!fuses_into(graph, uses, nodes.back(), next) || !may_pay(graph, graph[nodes.back()], graph[next]))
        break;
      nodes.push_back(next);
      has_layer = has_layer || graph[next].as<op::Map>() == nullptr;
      if (has_layer && runs_in_strips(workload_of(graph, nodes).workload)) chains.push_back(nodes);
    }
  }
  return chains;
}

}  // namespace graph_tune
