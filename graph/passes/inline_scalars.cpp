#include <algorithm>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"

namespace graph_tune::passes {
namespace {

bool is_cheap(const Term& term) { return arity(term.fn) == 0 || term.fn == Fn::kCast || term.fn == Fn::kMul; }

// Whether the node is a few casts and products of single numbers, and of constants of its own shape.
bool is_made_of_scalars(const Rewriter& graph, const Node& node) {
  const auto is_known = [&](NodeId id) {
    return graph[id].type.elements() == 1 ||
           (graph.constant(id) != nullptr && graph.shape(id) == node.type.shape);
  };
  const auto fits_a_lane = [](const Term& term) {
    return term.dtype != DType::kBool && size_of(term.dtype) <= 4;
  };
  return is_elementwise(node) && std::ranges::all_of(node.inputs, is_known) &&
         std::ranges::all_of(expression_of(node.op)->terms, is_cheap) &&
         std::ranges::all_of(expression_of(node.op)->terms, fits_a_lane);
}

// The Map that gives the operand's values in the operand's own shape.
std::optional<Node> map_of_scalars(Rewriter& graph, NodeId operand) {
  const Extents shape = graph.shape(operand);
  while (graph[operand].as<op::Reshape>() != nullptr) operand = graph[operand].inputs[0];
  if (!is_made_of_scalars(graph, graph[operand])) return std::nullopt;
  Node map = graph[operand];
  for (NodeId& input : map.inputs) {
    const Extents own = graph[input].type.elements() == 1 ? Extents(shape.size(), 1) : shape;
    if (own != graph.shape(input)) input = graph.add_view(op::Reshape{}, input, own);
  }
  return map;
}

}  // namespace

bool inline_scalars(Graph& graph) {
  return rewrite(graph, [](Rewriter& built, const Node& node) -> std::optional<NodeId> {
    if (!has_integer_data(node.op)) return std::nullopt;
    const auto inlined =
        with_operands_inlined(built.built(), node, [&](NodeId id) { return map_of_scalars(built, id); });
    return inlined ? std::optional(built.add(*inlined)) : std::nullopt;
  });
}

}  // namespace graph_tune::passes
