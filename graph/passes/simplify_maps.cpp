#include <algorithm>

#include "graph/op_words.h"
#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"
#include "graph/reference/walk.h"

namespace graph_tune::passes {
namespace {

Term constant_term(const Tensor& scalar) {
  Term term{.fn = Fn::kConstant, .dtype = scalar.dtype()};
  if (is_real(scalar.dtype())) {
    term.real = converted(scalar, DType::kFloat64).values<double>()[0];
  } else {
    term.integer = converted(scalar, DType::kInt64).values<int64_t>()[0];
  }
  return term;
}

// A Map broadcasts by itself, so it can read what a broadcasting Slice repeats.
NodeId without_broadcast(Rewriter& graph, NodeId id) {
  if (!is_broadcast(graph[id])) return id;
  const op::Slice slice = *graph[id].as<op::Slice>();
  Extents shape = graph.shape(id);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (slice.steps[axis] == 0) shape[axis] = 1;
  }
  return graph.add_view(slice, graph[id].inputs[0], shape);
}

Formula tidy_formula(Rewriter& graph, const Node& node, bool reduces) {
  Composer composer;
  std::vector<int> arguments;
  for (const NodeId input : node.inputs) {
    const Tensor* value = graph.constant(input);
    if (value != nullptr && value->type().elements() == 1) {
      arguments.push_back(composer.add(constant_term(*value)));
    } else {
      const NodeId operand = reduces ? input : without_broadcast(graph, input);
      arguments.push_back(composer.operand(operand, graph[operand].type.dtype));
    }
  }
  return composer.finish(composer.expand(node.as<op::Map>()->expr, arguments));
}

// Computes an elementwise formula only where it varies, and broadcasts that to `type`.
NodeId add_broadcast_map(Rewriter& graph, const Formula& formula, const Extents& varying,
                         const ValueType& type) {
  op::Slice slice = op::whole_slice(varying.size());
  for (size_t axis = 0; axis < varying.size(); ++axis) slice.steps[axis] = varying[axis] == type.shape[axis];
  return graph.add_view(slice, graph.add(op::Map{formula.expr}, formula.inputs, {type.dtype, varying}),
                        type.shape);
}

std::optional<NodeId> simplify(Rewriter& graph, const Node& node) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr || node.type.is_empty()) return std::nullopt;
  const Formula formula = tidy_formula(graph, node, has_reduction(map->expr));
  const Extents& shape = node.type.shape;
  const bool reduces = has_reduction(formula.expr);
  // An input that is never read may still say how long a reduction is.
  if (reduces && broadcast_with(shape, graph.built(), formula.inputs) !=
                     broadcast_with(shape, graph.built(), node.inputs)) {
    return std::nullopt;
  }
  if (!reduces && !has_position(formula.expr)) {
    const Extents varying = broadcast_with(Extents(shape.size(), 1), graph.built(), formula.inputs);
    if (varying != shape) return add_broadcast_map(graph, formula, varying, node.type);
    if (formula.expr == identity_expr(node.type.dtype)) return formula.inputs[0];
  }
  Op tidy = op::Map{formula.expr, reduces ? map->axes : std::vector<int>()};
  if (formula.inputs == node.inputs && to_words(tidy) == to_words(node.op)) return std::nullopt;
  return graph.add(std::move(tidy), formula.inputs, node.type);
}

}  // namespace

bool simplify_maps(Graph& graph) { return rewrite(graph, simplify); }

}  // namespace graph_tune::passes
