#include <algorithm>
#include <cmath>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

// An operand that goes with the end of the chain, arranged to go with its source.
std::optional<NodeId> undo_views(Rewriter& graph, const ViewChain& chain, NodeId operand) {
  for (const NodeId view : chain.views) {
    if (const auto* transpose = graph[view].as<op::Transpose>()) {
      operand = add_transpose(graph, operand, inverse_of(transpose->permutation));
      continue;
    }
    const std::optional<Extents> shape =
        shape_before_reshape(graph.shape(operand), graph.shape(graph[view].inputs[0]), graph.shape(view));
    if (!shape) return std::nullopt;
    operand = graph.add_view(op::Reshape{}, operand, *shape);
  }
  return operand;
}

// A sum of products is rounded in no fixed way, so what follows it may multiply instead of dividing.
Expr without_divisions(Expr expr) {
  Expr result;
  std::vector<int> moved;
  moved.reserve(expr.terms.size());
  for (Term& term : expr.terms) {
    for (int i = 0; i < arity(term.fn); ++i) term.args[i] = moved[term.args[i]];
    if (term.fn == Fn::kDiv && term.dtype == DType::kFloat32 && !term.exact &&
        result.terms[term.args[1]].fn == Fn::kConstant) {
      const auto divisor = static_cast<float>(result.terms[term.args[1]].real);
      if (std::isnormal(divisor) && std::isnormal(1 / divisor))
        term = {Fn::kMul, term.dtype, {term.args[0], result.real(1 / divisor), -1}};
    }
    if (term.fn == Fn::kQuantize && is_parameter(result.terms[term.args[1]]) &&
        std::isnormal(static_cast<float>(1 / result.terms[term.args[1]].real))) {
      term.args[0] =
          result.apply(Fn::kMul, term.args[0], result.parameter(1 / result.terms[term.args[1]].real));
      term.args[1] = result.real(1);
    }
    moved.push_back(static_cast<int>(result.terms.size()));
    result.terms.push_back(term);
  }
  return result;
}

// Nothing else reads the producer, so no other operand can depend on it.
std::optional<NodeId> fuse(Rewriter& graph, const Node& map, NodeId input, const ViewChain& chain) {
  Composer composer;
  const int produced = composer.expand_epilogue(graph[chain.source], composer.sum(graph[chain.source]));
  std::vector<int> arguments;
  for (const NodeId operand : map.inputs) {
    const std::optional<NodeId> arranged = operand == input ? input : undo_views(graph, chain, operand);
    if (!arranged) return std::nullopt;
    arguments.push_back(operand == input ? produced
                                         : composer.operand(*arranged, graph[*arranged].type.dtype));
  }
  Formula epilogue = composer.finish(composer.expand(without_divisions(map.as<op::Map>()->expr), arguments));
  if (!epilogue.fits()) return std::nullopt;
  Node fused = with_epilogue(graph[chain.source], std::move(epilogue));
  fused.type.dtype = map.type.dtype;
  if (chain.views.empty()) fused.name = map.name;
  return replay(graph, chain, graph.add(std::move(fused)));
}

std::optional<NodeId> fuse_into_producer(Rewriter& graph, const Node& node) {
  if (!is_elementwise(node) || node.type.is_empty()) return std::nullopt;
  const auto is_float = [&](NodeId id) { return graph[id].type.dtype == DType::kFloat32; };
  const auto fits_a_lane = [](const Term& term) {
    return term.dtype != DType::kBool && size_of(term.dtype) <= 4;
  };
  const Expr& expr = node.as<op::Map>()->expr;
  const bool is_all_float = node.type.dtype == DType::kFloat32 && std::ranges::all_of(node.inputs, is_float);
  const bool has_plain_ends =
      fits_a_lane(expr.terms.back()) && std::ranges::all_of(expr.terms, [&](const Term& term) {
        return term.fn != Fn::kInput || fits_a_lane(term);
      });
  // The latest producer is tried first: the other operands are ready by the time it runs.
  std::vector<NodeId> inputs = node.inputs;
  std::ranges::sort(inputs, std::greater<>());
  for (const NodeId input : inputs) {
    if (graph.shape(input) != node.type.shape) continue;
    const ViewChain chain = private_views(graph, input);
    if (!graph.has_one_use(chain.source) || epilogue_of(graph[chain.source]) == nullptr) continue;
    const bool is_narrow = is_quantised(expr) || !is_float(graph[chain.source].inputs[1]);
    if (!is_all_float && !(is_narrow && has_plain_ends)) continue;
    if (const std::optional<NodeId> fused = fuse(graph, node, input, chain)) return fused;
  }
  return std::nullopt;
}

}  // namespace

bool fuse_epilogues(Graph& graph) { return rewrite(graph, fuse_into_producer); }

bool fuse_into_epilogues(Graph& graph, const Chosen& maps) {
  return rewrite(graph, [&](Rewriter& built, const Node& node) {
    return maps(node) ? fuse_into_producer(built, node) : std::nullopt;
  });
}

}  // namespace graph_tune::passes
