#include "graph/passes/formula.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace graph_tune::passes {
namespace {

// Unlike ==, tells 0 from -0 and finds a NaN equal to itself.
bool same_term(const Term& a, const Term& b) {
  return a.fn == b.fn && a.dtype == b.dtype && a.args == b.args && a.integer == b.integer &&
         a.exact == b.exact && std::bit_cast<uint64_t>(a.real) == std::bit_cast<uint64_t>(b.real);
}

bool has_exact_reciprocal(float value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5F && std::isnormal(1 / value);
}

}  // namespace

int Composer::operand(NodeId node, DType dtype) {
  std::vector<NodeId>& inputs = formula_.inputs;
  const int64_t number = std::ranges::find(inputs, node) - inputs.begin();
  if (number == std::ssize(inputs)) inputs.push_back(node);
  return add({.fn = Fn::kInput, .dtype = dtype, .integer = number});
}

int Composer::sum(const Node& product) { return operand(kSum, sum_type(*epilogue_of(product))); }

int Composer::add(Term term) {
  std::vector<Term>& terms = formula_.expr.terms;
  const int a = term.args[0];
  if (term.fn == Fn::kCast && terms[a].dtype == term.dtype) return a;
  if (term.fn == Fn::kQuantize && terms[a].fn == Fn::kDequantize &&
      terms[terms[a].args[0]].dtype == term.dtype && terms[a].args[1] == term.args[1] &&
      terms[a].args[2] == term.args[2] && terms[term.args[1]].fn == Fn::kConstant &&
      terms[term.args[1]].real != 0) {
    return terms[a].args[0];
  }
  if (arity(term.fn) == 2 && term.dtype == DType::kFloat32 && terms[term.args[1]].fn == Fn::kConstant) {
    const auto b = static_cast<float>(terms[term.args[1]].real);
    if (b == 1 && (term.fn == Fn::kMul || term.fn == Fn::kPow)) return a;
    if (term.fn == Fn::kPow && b == 2) return apply(Fn::kMul, a, a);
    if (term.fn == Fn::kPow && b == 3) return apply(Fn::kMul, apply(Fn::kMul, a, a), a);
    if (term.fn == Fn::kDiv && has_exact_reciprocal(b))
      return add({.fn = Fn::kMul, .args = {a, real(1 / b), -1}, .exact = term.exact});
  }
  const auto index =
      std::ranges::find_if(terms, [&](const Term& t) { return same_term(t, term); }) - terms.begin();
  if (index == std::ssize(terms)) terms.push_back(term);
  return static_cast<int>(index);
}

int Composer::expand(const Expr& expr, std::span<const int> arguments) {
  std::vector<int> moved;
  moved.reserve(expr.terms.size());
  for (Term term : expr.terms) {
    for (int i = 0; i < arity(term.fn); ++i) term.args[i] = moved[term.args[i]];
    moved.push_back(term.fn == Fn::kInput ? arguments[term.integer] : add(term));
  }
  return moved.back();
}

int Composer::expand_epilogue(const Node& node, int sum) {
  std::vector<int> arguments = {sum};
  for (size_t i = 2; i < node.inputs.size(); ++i)
    arguments.push_back(operand(node.inputs[i], input_type(*epilogue_of(node), static_cast<int>(i) - 1)));
  return expand(*epilogue_of(node), arguments);
}

Formula Composer::finish(int result) const {
  const std::vector<Term>& terms = formula_.expr.terms;
  std::vector<bool> needed(result + 1);
  needed[0] = !formula_.inputs.empty() && formula_.inputs[0] == kSum;
  needed[result] = true;
  for (int t = result; t >= 0; --t) {
    for (int i = 0; needed[t] && i < arity(terms[t].fn); ++i) needed[terms[t].args[i]] = true;
  }
  Formula tidy;
  std::vector<int> moved(result + 1);
  const auto keep = [&](int t) {
    Term term = terms[t];
    for (int i = 0; i < arity(term.fn); ++i) term.args[i] = moved[term.args[i]];
    if (term.fn == Fn::kInput) {
      tidy.inputs.push_back(formula_.inputs[term.integer]);
      term.integer = std::ssize(tidy.inputs) - 1;
    }
    moved[t] = static_cast<int>(tidy.expr.terms.size());
    tidy.expr.terms.push_back(term);
    needed[t] = false;
  };
  // A leaf comes just before its first reader, so that the order does not depend on how it was composed.
  if (needed[0] && terms[0].fn == Fn::kInput) keep(0);
  for (int t = 0; t <= result; ++t) {
    if (!needed[t] || (arity(terms[t].fn) == 0 && t != result)) continue;
    for (int i = 0; i < arity(terms[t].fn); ++i) {
      if (needed[terms[t].args[i]]) keep(terms[t].args[i]);
    }
    keep(t);
  }
  return tidy;
}

const Expr* epilogue_of(const Node& node) {
  if (const auto* conv = node.as<op::Conv>()) return &conv->epilogue;
  const auto* matmul = node.as<op::MatMul>();
  return matmul != nullptr ? &matmul->epilogue : nullptr;
}

bool opens_with_bias(const Graph& graph, const Node& node) {
  static const std::vector<Term> opening = {{}, {.integer = 1}, {.fn = Fn::kAdd, .args = {0, 1, -1}}};
  const std::vector<Term>& terms = epilogue_of(node)->terms;
  if (std::ranges::mismatch(opening, terms).in1 != opening.end()) return false;
  const auto reads_sum = [](const Term& term) {
    return term == opening[0] || std::ranges::count(term.args, 0) > 0;
  };
  const Node& bias = graph[node.inputs[2]];
  const int axis = node.as<op::Conv>() ? 1 : node.type.rank() - 1;
  return bias.as<op::Constant>() && bias.type.shape[axis] == node.type.shape[axis] &&
         bias.type.elements() == node.type.shape[axis] &&
         std::none_of(terms.begin() + 3, terms.end(), reads_sum);
}

Node with_epilogue(Node node, Formula epilogue) {
  // A MatMul that scales its rows has its factors after the epilogue's operands.
  const auto reads_last = [&](const Term& term) {
    return term.fn == Fn::kInput && term.integer + 2 == std::ssize(node.inputs);
  };
  if (has_integer_data(node.op) && node.inputs.size() > 2 &&
      std::ranges::none_of(epilogue_of(node)->terms, reads_last))
    epilogue.inputs.push_back(node.inputs.back());
  auto* conv = std::get_if<op::Conv>(&node.op);
  (conv != nullptr ? conv->epilogue : std::get<op::MatMul>(node.op).epilogue) = std::move(epilogue.expr);
  node.inputs.resize(2);
  node.inputs.insert(node.inputs.end(), epilogue.inputs.begin() + 1, epilogue.inputs.end());
  return node;
}

std::optional<Node> with_operands_inlined(const Graph& graph, const Node& node,
                                          const std::function<std::optional<Node>(NodeId)>& map_of) {
  if (expression_of(node.op) == nullptr) return std::nullopt;
  const bool is_product = epilogue_of(node) != nullptr;
  Composer composer;
  const auto term_of = [&](NodeId id) { return composer.operand(id, graph[id].type.dtype); };
  std::vector<int> arguments;
  if (is_product) arguments.push_back(composer.sum(node));
  bool inlined = false;
  for (const NodeId id : std::span(node.inputs).subspan(is_product ? 2 : 0)) {
    const std::optional<Node> map = map_of(id);
    std::vector<int> own;
    for (const NodeId input : map ? map->inputs : std::vector{id}) own.push_back(term_of(input));
    arguments.push_back(map ? composer.expand(*expression_of(map->op), own) : own[0]);
    inlined |= map.has_value();
  }
  Formula formula = composer.finish(composer.expand(*expression_of(node.op), arguments));
  if (!inlined || !formula.fits()) return std::nullopt;
  if (is_product) return with_epilogue(node, std::move(formula));
  Node result = node;
  *expression_of(result.op) = std::move(formula.expr);
  result.inputs = std::move(formula.inputs);
  return result;
}

bool has_float_weights(const Graph& graph, const Node& node) {
  return epilogue_of(node) != nullptr && graph[node.inputs[1]].as<op::Constant>() != nullptr &&
         graph[node.inputs[1]].type.dtype == DType::kFloat32;
}

Expr up_to(const Expr& expr, int term) { return {{expr.terms.begin(), expr.terms.begin() + term + 1}}; }

Formula tidied(const Expr& expr, std::span<const NodeId> operands) {
  Composer composer;
  std::vector<int> arguments;
  for (const NodeId operand : operands) {
    const DType dtype = input_type(expr, static_cast<int>(arguments.size()));
    arguments.push_back(operand < 0 ? composer.real(0) : composer.operand(operand, dtype));
  }
  return composer.finish(composer.expand(expr, arguments));
}

Expr zeros_unless(DType dtype) {
  Expr expr = identity_expr(DType::kBool);
  const int value = expr.input(1, dtype);
  expr.apply(Fn::kSelect, 0, value, expr.integer(0, dtype));
  return expr;
}

bool has_reduction(const Expr& expr) { return std::ranges::any_of(expr.terms, is_reduction, &Term::fn); }

bool has_position(const Expr& expr) { return std::ranges::count(expr.terms, Fn::kPosition, &Term::fn) > 0; }

bool is_elementwise(const Node& node) {
  const auto* map = node.as<op::Map>();
  return map != nullptr && !has_reduction(map->expr) && !has_position(map->expr);
}

Extents broadcast_with(Extents shape, const Graph& graph, std::span<const NodeId> inputs) {
  for (const NodeId input : inputs) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) shape[axis] = graph[input].type.shape[axis];
    }
  }
  return shape;
}

}  // namespace graph_tune::passes
