#include <cmath>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// The factor of a Map that only multiplies or divides its one input by a number, else NaN.
float factor_of(const Node& node) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr || node.inputs.size() != 1 || map->expr.terms.size() != 3) return NAN;
  const std::vector<Term>& terms = map->expr.terms;
  if ((terms[2].fn != Fn::kMul && terms[2].fn != Fn::kDiv) || terms[2].exact) return NAN;
  const Term& a = terms[terms[2].args[0]];
  const Term& b = terms[terms[2].args[1]];
  const auto number = static_cast<float>(a.fn == Fn::kConstant ? a.real : b.real);
  if (a.fn == Fn::kInput && b.fn == Fn::kConstant) return terms[2].fn == Fn::kMul ? number : 1 / number;
  return a.fn == Fn::kConstant && b.fn == Fn::kInput && terms[2].fn == Fn::kMul ? number : NAN;
}

std::optional<NodeId> move_to_result(Rewriter& graph, const Node& node) {
  if (!node.as<op::MatMul>() || !is_real(graph[node.inputs[0]].type.dtype)) return std::nullopt;
  Node moved = node;
  float total = 1;
  for (const int side : {0, 1}) {
    const ViewChain chain = private_views(graph, node.inputs[side]);
    const float factor = factor_of(graph[chain.source]);
    if (!graph.has_one_use(chain.source) || !std::isnormal(total * factor)) continue;
    const NodeId unscaled = graph[chain.source].inputs[0];
    if (graph.shape(unscaled) != graph.shape(chain.source)) continue;
    moved.inputs[side] = replay(graph, chain, unscaled);
    total *= factor;
  }
  if (moved.inputs == node.inputs) return std::nullopt;
  Composer composer;
  const int sum = composer.sum(node);
  const int scaled = composer.apply(Fn::kMul, sum, composer.real(total));
  return graph.add(with_epilogue(std::move(moved), composer.finish(composer.expand_epilogue(node, scaled))));
}

}  // namespace

bool move_factors(Graph& graph) { return rewrite(graph, move_to_result); }

}  // namespace graph_tune::passes
