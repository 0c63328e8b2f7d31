// Attention is recognised from its end: a MatMul whose left side is a softmax. Whatever lies between that
// softmax and the MatMul of queries and keys becomes the expression of the scores, however it is spelled.
// A mask is computed there too, from operands that vary along the queries or the keys alone, so that it takes
// no memory of the square of the length.
#include <algorithm>
#include <cfloat>
#include <numeric>
#include <ranges>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::passes {
namespace {

using Empty = op::Attention::Empty;

struct Softmax {
  int scores = 0;  // the term that it is taken of
  Empty empty = Empty::kNan;
};

std::optional<Softmax> softmax_in(const Expr& expr) {
  const std::vector<Term>& terms = expr.terms;
  // An argument of a term that has this function, or else -1.
  const auto arg = [&](int term, Fn fn, int i = 0) {
    return term >= 0 && terms[term].fn == fn ? terms[term].args[i] : -1;
  };
  const auto is = [&](int term, double value) { return term >= 0 && is_constant(terms[term], value); };
  int weights = static_cast<int>(terms.size()) - 1;
  Empty empty = Empty::kNan;
  if (const int test = arg(arg(weights, Fn::kSelect), Fn::kNot); is(arg(weights, Fn::kSelect, 1), 0)) {
    weights = terms[weights].args[2];
    if (arg(test, Fn::kEqual, 0) != weights || arg(test, Fn::kEqual, 1) != weights) return std::nullopt;
    empty = Empty::kZerosForNan;
  }
  const int power = arg(weights, Fn::kDiv, 0);
  const int scores = arg(arg(power, Fn::kExp), Fn::kSub, 0);
  int total = arg(weights, Fn::kDiv, 1);
  int largest = arg(arg(power, Fn::kExp), Fn::kSub, 1);
  if (is(arg(total, Fn::kMax), 1) && is(arg(largest, Fn::kMax), -FLT_MAX)) {
    std::tie(total, largest) = std::pair(terms[total].args[1], terms[largest].args[1]);
    if (empty == Empty::kNan) empty = Empty::kZeros;
  }
  if (scores < 0 || terms[scores].dtype != DType::kFloat32 || arg(total, Fn::kSum) != power ||
      arg(largest, Fn::kLargest) != scores)
    return std::nullopt;
  return Softmax{scores, empty};
}

Extents batch_of(const Extents& shape) { return {shape.begin(), shape.end() - 2}; }

bool multiplies_floats(const Rewriter& graph, const Node& node) {
  const auto is_float = [&](int i) { return graph[node.inputs[i]].type.dtype == DType::kFloat32; };
  return node.as<op::MatMul>() != nullptr && *limits_of(node.op) == Limits() && is_float(0) && is_float(1) &&
         !node.type.is_empty();
}

// An operand of a MatMul with the batch axes `from`, for one whose batch axes are a reshape of those.
std::optional<NodeId> rebatched(Rewriter& graph, NodeId operand, const Extents& from, const Extents& to) {
  const Extents own = graph.shape(operand);
  std::optional<Extents> shape = shape_before_reshape(batch_of(own), to, from);
  if (!shape) return std::nullopt;
  shape->insert(shape->end(), own.end() - 2, own.end());
  return graph.add_view(op::Reshape{}, operand, *shape);
}

// The scores as one formula of the product and of operands that have their rank.
class ScoreFormula {
 public:
  // With `inlines_masks`, it also takes in what other nodes read too.
  ScoreFormula(Rewriter& graph, Extents shape, bool inlines_masks)
      : graph_(graph), shape_(std::move(shape)), inlines_masks_(inlines_masks) {
    composer_.sum({op::MatMul{}});
  }

  // `expr` takes the place of the node's own.
  std::optional<Formula> compose(NodeId softmax, const Expr& expr) {
    const auto result = expand_map(softmax, expr, {{op::Reshape{}, graph_.shape(softmax), shape_}}, true);
    if (!result || product_ < 0) return std::nullopt;
    return hoisted(composer_.finish(*result));
  }
  NodeId product() const { return product_; }

 private:
  struct View {
    Op op;
    Extents from;
    Extents to;
  };
  using Views = std::vector<View>;  // the last is applied first

  // A tensor that broadcasts to the first view's input, arranged to broadcast to the scores.
  std::optional<NodeId> arranged(NodeId id, const Views& views) {
    for (const auto& [op, from, to] : views | std::views::reverse) {
      const Extents own = graph_.shape(id);
      if (const auto* transpose = std::get_if<op::Transpose>(&op)) {
        id = add_transpose(graph_, id, transpose->permutation);
      } else if (const auto* given = std::get_if<op::Slice>(&op)) {
        op::Slice slice = *given;
        Extents shape = to;
        for (size_t axis = 0; axis < shape.size(); ++axis) {
          if (own[axis] == 1) slice.starts[axis] = 0;
          if (own[axis] == 1 || slice.steps[axis] == 0) shape[axis] = slice.steps[axis] = 1;
        }
        id = graph_.add_view(slice, id, shape);
      } else if (const auto shape = own == from ? to : shape_before_reshape(own, to, from)) {
        id = graph_.add_view(op, id, *shape);
      } else {
        return std::nullopt;
      }
    }
    return id;
  }

  std::optional<int> expand_map(NodeId id, Expr expr, const Views& views, bool is_private) {
    const Node node = graph_[id];
    std::vector<NodeId> inputs = node.inputs;
    for (Term& term : expr.terms) {
      if (term.fn == Fn::kCount) return std::nullopt;
      if (term.fn != Fn::kPosition) continue;
      Extents along(node.type.rank(), 1);
      along[term.integer] = node.type.shape[term.integer];
      inputs.push_back(graph_.add(op::Map{{{term}}}, {}, {term.dtype, along}));
      term = {.fn = Fn::kInput, .dtype = term.dtype, .integer = std::ssize(inputs) - 1};
    }
    std::vector<int> arguments;
    for (const NodeId input : inputs) {
      const std::optional<int> term = expand(input, node.type.shape, views, is_private);
      if (!term) return std::nullopt;
      arguments.push_back(*term);
    }
    return composer_.expand(expr, arguments);
  }

  std::optional<int> expand_product(NodeId id, const Views& views) {
    const Node node = graph_[id];
    product_ = id;
    std::vector<int> arguments = {0};
    for (const NodeId input : std::span(node.inputs).subspan(2)) {
      const std::optional<int> term = expand(input, node.type.shape, views, false);
      if (!term) return std::nullopt;
      arguments.push_back(*term);
    }
    return composer_.expand(*epilogue_of(node), arguments);
  }

  // The node broadcasts to `whole`, which is what the views take.
  std::optional<int> expand(NodeId id, const Extents& whole, Views views, bool is_private) {
    const Node node = graph_[id];
    const std::optional<NodeId> leaf = arranged(id, views);
    is_private = is_private && graph_.has_one_use(id) && node.type.shape == whole;
    const bool is_square = leaf && has_same_matrices(graph_.shape(*leaf), shape_) && shape_.end()[-2] != 1;
    if ((is_private || (inlines_masks_ && (is_square || !leaf))) && --budget_ > 0) {
      const NodeId before = product_;
      if (const std::optional<int> term = look_into(id, whole, std::move(views), is_private)) return term;
      product_ = before;
    }
    return leaf ? std::optional(composer_.operand(*leaf, node.type.dtype)) : std::nullopt;
  }

  std::optional<int> look_into(NodeId id, const Extents& whole, Views views, bool is_private) {
    const Node node = graph_[id];
    if (is_private && product_ < 0 && multiplies_floats(graph_, node) && views.size() == 1 &&
        has_same_matrices(whole, shape_) && graph_.shape(node.inputs[0]).back().is_fixed())
      return expand_product(id, views);
    if (const auto* map = node.as<op::Map>()) {
      const auto is_costly = [](const Term& term) {
        return traits_of(term.fn).kind == FnTraits::kLibraryCall;
      };
      const auto keeps_rows = [&](const View& view) {
        return std::holds_alternative<op::Reshape>(view.op) && has_same_matrices(view.from, shape_) &&
               has_same_matrices(view.to, shape_);
      };
      // A mask may treat a query without any key in its own way, which takes a reduction along the keys.
      const bool reduces_rows = inlines_masks_ && map->axes == std::vector{node.type.rank() - 1} &&
                                has_same_matrices(node.type.shape, shape_) &&
                                std::ranges::all_of(views, keeps_rows);
      if (std::ranges::any_of(map->expr.terms, is_costly) || (has_reduction(map->expr) && !reduces_rows))
        return std::nullopt;
      return expand_map(id, map->expr, views, is_private);
    }
    if (!is_view(node.op)) return std::nullopt;
    const Extents from = graph_.shape(node.inputs[0]);
    // Two reshapes are one, and that may suit an operand where the first alone does not.
    if (node.as<op::Reshape>() && node.type.shape == views.back().from &&
        std::holds_alternative<op::Reshape>(views.back().op)) {
      views.back().from = from;
    } else {
      views.push_back({node.op, from, node.type.shape});
    }
    return expand(node.inputs[0], from, std::move(views), is_private);
  }

  // What does not vary along both the queries and the keys becomes a Map of its own. So does a reduction,
  // which fails if it needs the product.
  std::optional<Formula> hoisted(const Formula& formula) {
    constexpr unsigned kRows = 1;
    constexpr unsigned kColumns = 2;
    constexpr unsigned kProduct = 4;
    Composer composer;
    std::vector<int> moved;
    std::vector<unsigned> varies;
    for (Term term : formula.expr.terms) {
      const int number = static_cast<int>(moved.size());
      unsigned along = 0;
      if (term.fn == Fn::kInput && term.integer == 0) {
        along = kRows | kColumns | kProduct;
        moved.push_back(composer.sum({op::MatMul{}}));
      } else if (term.fn == Fn::kInput) {
        const Extents& shape = graph_.shape(formula.inputs[term.integer]);
        along = (shape.end()[-2] != 1 ? kRows : 0) | (shape.back() != 1 ? kColumns : 0);
        moved.push_back(composer.operand(formula.inputs[term.integer], term.dtype));
      } else {
        for (int i = 0; i < arity(term.fn); ++i) {
          along |= varies[term.args[i]];
          term.args[i] = moved[term.args[i]];
        }
        if (is_reduction(term.fn) && (along & (kColumns | kProduct)) != kColumns) return std::nullopt;
        const bool stays = !is_reduction(term.fn) && (along == 0 || along >= (kRows | kColumns));
        if (is_reduction(term.fn)) along &= ~kColumns;
        moved.push_back(stays
                            ? composer.add(term)
                            : composer.operand(map_of(formula, number, (along & kColumns) != 0), term.dtype));
      }
      varies.push_back(along);
    }
    return composer.finish(moved.back());
  }

  NodeId map_of(const Formula& formula, int term, bool has_columns) {
    const Formula part = tidied(up_to(formula.expr, term), formula.inputs);
    Extents shape = broadcast_with(Extents(shape_.size(), 1), graph_.built(), part.inputs);
    if (!has_columns) shape.back() = 1;
    op::Map map{part.expr};
    if (has_reduction(part.expr)) map.axes = {static_cast<int>(shape.size()) - 1};
    return graph_.add(std::move(map), part.inputs, {part.expr.terms.back().dtype, shape});
  }

  Rewriter& graph_;
  Extents shape_;
  bool inlines_masks_;
  int budget_ = 200;  // of nodes to look into
  Composer composer_;
  NodeId product_ = -1;
};

// The shapes that the scores have on their way. Grouped heads, and a mask for each item, need the one with
// the most axes.
std::vector<Extents> shapes_of_scores(const Rewriter& graph, NodeId weights) {
  std::vector<Extents> shapes;
  for (std::vector<NodeId> work = {weights}; !work.empty() && shapes.size() < kMostTerms;) {
    const NodeId id = work.back();
    work.pop_back();
    if (!graph.has_one_use(id) || !has_same_matrices(graph.shape(id), graph.shape(weights)) ||
        graph[id].type.elements() != graph[weights].type.elements())
      continue;
    shapes.push_back(graph.shape(id));
    if (graph[id].as<op::Map>() || graph[id].as<op::Reshape>())
      work.insert(work.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  std::ranges::stable_sort(shapes, std::greater(), [](const Extents& shape) { return shape.size(); });
  shapes.erase(std::unique(shapes.begin(), shapes.end()), shapes.end());
  return shapes;
}

std::optional<NodeId> attention_in(Rewriter& graph, const Node& mixing, NodeId softmax, const Softmax& found,
                                   const Extents& shape, bool inlines_masks) {
  ScoreFormula scores(graph, shape, inlines_masks);
  const std::optional<Formula> formula =
      scores.compose(softmax, up_to(*expression_of(graph[softmax].op), found.scores));
  if (!formula || !formula->fits()) return std::nullopt;
  const Node product = graph[scores.product()];
  const Extents batch = batch_of(shape);
  const auto queries = rebatched(graph, product.inputs[0], batch_of(product.type.shape), batch);
  const auto keys = rebatched(graph, product.inputs[1], batch_of(product.type.shape), batch);
  const auto values = rebatched(graph, mixing.inputs[1], batch_of(mixing.type.shape), batch);
  if (!queries || !keys || !values || graph.shape(*queries).back() == 0) return std::nullopt;
  std::vector<int> swapped(shape.size());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped.back(), swapped.end()[-2]);
  std::vector<NodeId> inputs = {*queries, add_transpose(graph, *keys, swapped), *values};
  inputs.insert(inputs.end(), formula->inputs.begin() + 1, formula->inputs.end());
  Extents result = shape;
  result.back() = mixing.type.shape.back();
  const NodeId attention =
      graph.add(op::Attention{formula->expr, found.empty}, inputs, {DType::kFloat32, result});
  inputs.assign(mixing.inputs.begin() + 1, mixing.inputs.end());
  inputs[0] =
      result == mixing.type.shape ? attention : graph.add_view(op::Reshape{}, attention, mixing.type.shape);
  return *epilogue_of(mixing) == identity_expr()
             ? inputs[0]
             : graph.add(op::Map{*epilogue_of(mixing)}, inputs, mixing.type);
}

std::optional<NodeId> fuse(Rewriter& graph, const Node& node) {
  if (!multiplies_floats(graph, node) || !node.type.shape.back().is_fixed()) return std::nullopt;
  const NodeId weights = node.inputs[0];
  const NodeId softmax = graph[weights].as<op::Reshape>() ? graph[weights].inputs[0] : weights;
  const auto* map = graph[softmax].as<op::Map>();
  if (map == nullptr || map->axes != std::vector{graph[softmax].type.rank() - 1} ||
      !graph.has_one_use(softmax) || !has_same_matrices(graph.shape(softmax), graph.shape(weights)) ||
      batch_of(graph.shape(weights)) != batch_of(node.type.shape))
    return std::nullopt;
  const std::optional<Softmax> found = softmax_in(map->expr);
  if (!found) return std::nullopt;
  for (const Extents& shape : shapes_of_scores(graph, weights)) {
    for (const bool inlines_masks : {true, false}) {
      if (const auto attention = attention_in(graph, node, softmax, *found, shape, inlines_masks))
        return attention;
    }
  }
  return std::nullopt;
}

}  // namespace

bool fuse_attention(Graph& graph) { return rewrite(graph, fuse); }

}  // namespace graph_tune::passes
