// Builds one tidy expression out of several, for the passes that fuse.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace graph_tune::passes {

// Larger expressions run out of registers, and take long to compile.
constexpr size_t kMostTerms = 48;
constexpr size_t kMostInputs = 8;

// An expression and the node behind each of its inputs.
struct Formula {
  Expr expr;
  std::vector<NodeId> inputs;

  bool fits() const { return expr.terms.size() <= kMostTerms && inputs.size() <= kMostInputs; }
};

// Equal terms are made once, and terms keep their order, so an epilogue that opens with its bias still does.
// The functions that add terms return the index of the resulting one.
class Composer {
 public:
  int operand(NodeId node, DType dtype = DType::kFloat32);
  // The sum of a Conv or MatMul. It must be the first term.
  int sum(const Node& product);
  int real(float value) { return add({.fn = Fn::kConstant, .real = value}); }
  int apply(Fn fn, int a, int b) { return add({fn, formula_.expr.terms[a].dtype, {a, b, -1}}); }
  int add(Term term);

  // `arguments` has the term for each input of `expr`.
  int expand(const Expr& expr, std::span<const int> arguments);
  // The epilogue of a Conv or MatMul, applied to the term `sum`.
  int expand_epilogue(const Node& node, int sum);

  // Only what `result` needs.
  Formula finish(int result) const;

 private:
  static constexpr NodeId kSum = -1;

  Formula formula_;
};

// Null unless the node is a Conv or MatMul.
const Expr* epilogue_of(const Node& node);
// Whether the epilogue adds a constant for each channel in its third term, and reads the sum nowhere else.
bool opens_with_bias(const Graph& graph, const Node& node);
// `epilogue` comes from a Composer that began with sum().
Node with_epilogue(Node node, Formula epilogue);

// A Map, Conv or MatMul that computes some operands of its expression itself: those for which `map_of` gives
// an elementwise Map. Nothing if there are none, or if the expression would grow too large.
std::optional<Node> with_operands_inlined(const Graph& graph, const Node& node,
                                          const std::function<std::optional<Node>(NodeId)>& map_of);

// Whether the node is a Conv or MatMul of floats by constant floats.
bool has_float_weights(const Graph& graph, const Node& node);

// The expression whose result is this term.
Expr up_to(const Expr& expr, int term);
// Only what the result needs. `operands` has a node for each input, or -1 for one that it does not need.
Formula tidied(const Expr& expr, std::span<const NodeId> operands);
// Gives its input 1 where its input 0, a bool, is true.
Expr zeros_unless(DType dtype);

bool has_reduction(const Expr& expr);
bool has_position(const Expr& expr);
// Whether the node is a Map whose result depends only on its inputs' elements at the same point.
bool is_elementwise(const Node& node);

// The broadcast of `shape` and the shapes of `inputs`.
Extents broadcast_with(Extents shape, const Graph& graph, std::span<const NodeId> inputs);

}  // namespace graph_tune::passes
