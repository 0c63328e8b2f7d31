#include "graph/passes/quantisation.h"

namespace graph_tune::passes {
namespace {

NodeId add_map(Rewriter& graph, NodeId input, const Grid& grid, Fn fn) {
  Expr expr = identity_expr(graph[input].type.dtype);
  const int scale = grid.scale == 1 ? expr.real(1) : expr.parameter(grid.scale);
  const int zero = grid.zero == 0 ? expr.real(0) : expr.parameter(grid.zero);
  const int result =
      fn == Fn::kQuantize ? expr.quantize(0, scale, zero, grid.dtype) : expr.dequantize(0, scale, zero);
  if (grid.is_float16) expr.cast(expr.cast(result, DType::kFloat16), DType::kFloat32);
  return graph.add(op::Map{expr}, {input}, {expr.terms.back().dtype, graph.shape(input)});
}

}  // namespace

const Term& unrounded_result(const Expr& expr) {
  const Term& last = expr.terms.back();
  if (last.fn != Fn::kCast || last.dtype != DType::kFloat32) return last;
  const Term& half = expr.terms[last.args[0]];
  const bool rounds = half.fn == Fn::kCast && half.dtype == DType::kFloat16 &&
                      expr.terms[half.args[0]].dtype == DType::kFloat32;
  return rounds ? expr.terms[half.args[0]] : last;
}

std::optional<Grid> grid_of(const Graph& graph, const Node& node, Fn fn) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr || node.inputs.size() != 1 || graph[node.inputs[0]].type.shape != node.type.shape)
    return {};
  const std::vector<Term>& terms = map->expr.terms;
  const Term& last = unrounded_result(map->expr);
  if (last.fn != fn || terms[last.args[0]].fn != Fn::kInput || terms[last.args[1]].fn != Fn::kConstant ||
      terms[last.args[2]].fn != Fn::kConstant)
    return {};
  const DType dtype = fn == Fn::kQuantize ? last.dtype : terms[last.args[0]].dtype;
  if (size_of(dtype) > 2) return {};
  return Grid{dtype, static_cast<float>(terms[last.args[1]].real),
              static_cast<float>(terms[last.args[2]].real), &last != &terms.back()};
}

NodeId add_quantize(Rewriter& graph, NodeId reals, const Grid& grid) {
  return add_map(graph, reals, grid, Fn::kQuantize);
}

NodeId add_dequantize(Rewriter& graph, NodeId integers, const Grid& grid) {
  return add_map(graph, integers, grid, Fn::kDequantize);
}

}  // namespace graph_tune::passes
