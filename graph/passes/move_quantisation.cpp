#include <algorithm>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/quantisation.h"

namespace graph_tune::passes {
namespace {

// The number of leading inputs whose values the node only moves or picks from.
size_t moved_inputs(const Node& node) {
  if (node.as<op::Concat>()) return node.inputs.size();
  if (const auto* pool = node.as<op::Pool>()) return pool->kind == op::Pool::Kind::kMax ? 1 : 0;
  if (const auto* resample = node.as<op::Resample>())
    return std::ranges::all_of(resample->axes, [](const op::AxisTaps& axis) { return !axis.is_weighted(); })
               ? 1
               : 0;
  return is_view(node.op) || node.as<op::Gather>() ? 1 : 0;
}

// A maximum picks the same element of the integers only if the scale keeps their order.
bool commutes(const Node& node, const Grid& grid) { return !node.as<op::Pool>() || grid.scale > 0; }

std::optional<NodeId> sink_dequantize(Rewriter& graph, Node node) {
  const size_t count = moved_inputs(node);
  const auto grid_at = [&](NodeId id) { return grid_of(graph.built(), graph[id], Fn::kDequantize); };
  const std::optional<Grid> grid = count > 0 ? grid_at(node.inputs[0]) : std::nullopt;
  for (NodeId& input : std::span(node.inputs).first(count)) {
    if (!grid || grid_at(input) != grid) return std::nullopt;
    input = graph[input].inputs[0];
  }
  if (!grid || !commutes(node, *grid)) return std::nullopt;
  node.type.dtype = grid->dtype;
  return add_dequantize(graph, graph.add(std::move(node)), *grid);
}

// Only where that quantises no more elements, or saves a pass as the end of an epilogue.
bool pays_to_hoist(const Rewriter& graph, NodeId id, const Grid& grid) {
  if (!graph.has_one_use(id) || moved_inputs(graph[id]) == 0 || !commutes(graph[id], grid)) return false;
  return !graph[id].as<op::Gather>() &&
         (!graph[id].as<op::Slice>() ||
          graph[id].type.typical().elements() >= graph[graph[id].inputs[0]].type.typical().elements());
}

NodeId hoist_quantize(Rewriter& graph, NodeId id, const Grid& grid, int depth = 0) {
  constexpr int kDeepest = 16;
  if (depth == kDeepest || !pays_to_hoist(graph, id, grid)) return add_quantize(graph, id, grid);
  Node moved = graph[id];
  for (NodeId& input : std::span(moved.inputs).first(moved_inputs(moved)))
    input = hoist_quantize(graph, input, grid, depth + 1);
  moved.type.dtype = grid.dtype;
  return graph.add(moved.op, moved.inputs, moved.type);
}

// x86 multiplies unsigned data, so signed bytes that nobody sees are kept 128 higher.
std::optional<NodeId> as_unsigned(Rewriter& graph, const Node& node) {
  const auto read = grid_of(graph.built(), node, Fn::kDequantize);
  if (!read || read->dtype != DType::kInt8) return std::nullopt;
  const Node source = graph[node.inputs[0]];
  const auto written = grid_of(graph.built(), source, Fn::kQuantize);
  if (!written) return std::nullopt;
  const auto shifted = [](const Grid& grid) {
    return Grid{DType::kUint8, grid.scale, grid.zero + 128, grid.is_float16};
  };
  const NodeId quantised = add_quantize(graph, source.inputs[0], shifted(*written));
  Node renamed = graph[quantised];
  renamed.name = source.name;
  return add_dequantize(graph, graph.add(std::move(renamed)), shifted(*read));
}

// Reading a byte and widening it is quicker than reading a float, so every reader does that itself.
std::optional<NodeId> inline_dequantize(Rewriter& graph, const Node& node) {
  if (node.as<op::Map>() == nullptr) return std::nullopt;
  const auto inlined = with_operands_inlined(graph.built(), node, [&](NodeId id) {
    const Node& input = graph[id];
    const bool inlines = grid_of(graph.built(), input, Fn::kDequantize) &&
                         graph.constant(input.inputs[0]) == nullptr &&
                         input.type.typical().elements() >= node.type.typical().elements();
    return inlines ? std::optional(input) : std::nullopt;
  });
  if (!inlined || inlined->inputs.size() < node.inputs.size()) return std::nullopt;
  return graph.add(inlined->op, inlined->inputs, node.type);
}

std::optional<NodeId> hoist(Rewriter& graph, const Node& node) {
  const auto grid = grid_of(graph.built(), node, Fn::kQuantize);
  return grid && pays_to_hoist(graph, node.inputs[0], *grid)
             ? std::optional(hoist_quantize(graph, node.inputs[0], *grid))
             : std::nullopt;
}

}  // namespace

bool move_quantisation(Graph& graph) {
  bool changed = rewrite(graph, as_unsigned);
  if (changed) share_subexpressions(graph);
  for (const Rewriter::Rule& rule :
       {Rewriter::Rule(sink_dequantize), Rewriter::Rule(hoist), Rewriter::Rule(inline_dequantize)})
    changed |= rewrite(graph, rule);
  return changed;
}

}  // namespace graph_tune::passes
