// A last bit matters where a value reaches a step function: a comparison, a rounding, a cast to integers. It
// can only be kept where the plain computation has no rounding error itself. Behind a learned layer and its
// bias there is always some, so a network that ends in an ArgMax loses none of its rewrites.
#include <algorithm>
#include <cmath>

#include "graph/exact_sums.h"
#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"

namespace graph_tune::passes {
namespace {

// Which of a tensor's values may be exact, or are needed so.
enum class Exactness : uint8_t { kNone, kZeros, kAll };

const Tensor* real_constant(const Graph& graph, NodeId id) {
  const auto* constant = graph[id].as<op::Constant>();
  return constant != nullptr && graph[id].type.dtype == DType::kFloat32 ? &constant->value : nullptr;
}

// Whether the weights were written by hand: whole numbers, binary fractions, or all of one magnitude.
bool counts(std::span<const float> weights) {
  const auto first = std::ranges::find_if(weights, [](float w) { return w != 0; });
  if (first == weights.end()) return false;
  return std::ranges::all_of(weights, [&](float w) { return w == 0 || std::abs(w) == std::abs(*first); }) ||
         std::ranges::all_of(weights, [](float w) { return w * 4096 == std::trunc(w * 4096); });
}

// A comparison that only chooses between two formulas, as in a leaky ReLU, joins the pieces of one curve.
bool joins_pieces(const Expr& expr, int comparison) {
  const auto varies = [&](int term) { return expr.terms[term].fn != Fn::kConstant; };
  return comparison + 1 < std::ssize(expr.terms) && std::ranges::all_of(expr.terms, [&](const Term& reader) {
           return std::ranges::count(reader.args, comparison) == 0 ||
                  (reader.fn == Fn::kSelect && varies(reader.args[1]) && varies(reader.args[2]));
         });
}

bool has_step(const Expr& expr) {
  for (int t = 0; t < std::ssize(expr.terms); ++t) {
    const Term& term = expr.terms[t];
    if (arity(term.fn) == 0 || !is_real(expr.terms[term.args[0]].dtype)) continue;
    if (traits_of(term.fn).kind == FnTraits::kRounding || term.fn == Fn::kRem ||
        (term.fn == Fn::kCast && !is_real(term.dtype)) ||
        (is_comparison(term.fn) && !joins_pieces(expr, t))) {
      return true;
    }
  }
  return false;
}

// Whether it matters much that the input is zero rather than nearly so, as for a count that is divided by.
bool is_singular_at_zero(const Expr& expr, int input) {
  const auto is_input = [&](int t) {
    return expr.terms[t].fn == Fn::kInput && expr.terms[t].integer == input;
  };
  return std::ranges::any_of(expr.terms, [&](const Term& term) {
    if (term.fn == Fn::kDiv) return is_input(term.args[1]);
    return (term.fn == Fn::kLog || term.fn == Fn::kSqrt || term.fn == Fn::kPow) && is_input(term.args[0]);
  });
}

// A Map that is one operation of a tensor and a constant.
struct WithConstant {
  bool adds = false;  // or subtracts
  bool scales = false;
  NodeId tensor = -1;
  bool is_scalar = false;
  double magnitude = 0;  // of the constant's largest finite value
};

WithConstant with_constant(const Graph& graph, const Node& node) {
  const auto* map = node.as<op::Map>();
  if (map == nullptr || map->expr.terms.size() != 3 || !is_arithmetic(map->expr.terms[2].fn)) return {};
  const bool adds = map->expr.terms[2].fn == Fn::kAdd || map->expr.terms[2].fn == Fn::kSub;
  WithConstant found{.adds = adds, .scales = !adds};
  for (const Term& term : std::span(map->expr.terms).first(2)) {
    const Tensor* constant =
        term.fn == Fn::kInput ? real_constant(graph, node.inputs[term.integer]) : nullptr;
    if (term.fn == Fn::kInput && constant == nullptr) {
      if (std::exchange(found.tensor, node.inputs[term.integer]) >= 0) return {};
      continue;
    }
    found.is_scalar = constant == nullptr || constant->type().elements() == 1;
    found.magnitude = std::abs(term.real);
    for (const float value : constant != nullptr ? constant->values<float>() : std::span<const float>()) {
      if (std::isfinite(value)) found.magnitude = std::max<double>(found.magnitude, std::abs(value));
    }
  }
  return found.tensor >= 0 ? found : WithConstant{};
}

class Analysis {
 public:
  explicit Analysis(const Graph& graph)
      : graph_(graph), needed_(graph.size()), as_written_(graph.size()), multiplied_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      possible_.push_back(possible(graph[id]));
      is_count_.push_back(possible_[id] == Exactness::kAll && comes_from_a_window(graph[id]));
    }
    for (NodeId id = graph.size() - 1; id >= 0; --id) visit(id);
  }

  bool keeps_arithmetic(NodeId id) const {
    return as_written_[id] || (needed_[id] == Exactness::kAll && possible_[id] == Exactness::kAll);
  }

  bool keeps_sums(NodeId id) const {
    const auto [less, more] = std::minmax(needed_[id], possible_[id]);
    return less != Exactness::kNone && more == Exactness::kAll;
  }

 private:
  Exactness possible(const Node& node) const {
    const auto* map = node.as<op::Map>();
    // The model expects any rounding there to be lost in its steps.
    if (map != nullptr && is_quantised(map->expr)) return Exactness::kNone;
    if (!is_real(node.type.dtype) || (map != nullptr && has_step(map->expr))) return Exactness::kAll;
    Exactness least = Exactness::kAll;
    for (const NodeId input : node.inputs) least = std::min(least, possible_[input]);
    if (epilogue_of(node) != nullptr) {
      const auto is_learned = [&](NodeId id) {
        const Tensor* weights = real_constant(graph_, id);
        return weights != nullptr && !counts(weights->values<float>());
      };
      return has_block_weights(node.op) || std::ranges::any_of(node.inputs, is_learned)
                 ? Exactness::kZeros
                 : std::max(least, Exactness::kZeros);
    }
    if (least != Exactness::kZeros || map == nullptr) return least;
    const auto adds_bias = [&](const Term& term) {
      return (term.fn == Fn::kAdd || term.fn == Fn::kSub) && std::ranges::any_of(term.args, [&](int arg) {
               if (arg < 0 || map->expr.terms[arg].fn != Fn::kInput) return false;
               const Tensor* constant = real_constant(graph_, node.inputs[map->expr.terms[arg].integer]);
               return constant != nullptr && constant->type().elements() > 1 &&
                      std::ranges::any_of(constant->values<float>(), [](float b) { return b != 0; });
             });
    };
    return std::ranges::any_of(map->expr.terms, adds_bias) ? Exactness::kNone : least;
  }

  bool comes_from_a_window(const Node& node) const {
    return node.as<op::Conv>() || node.as<op::Pool>() ||
           ((is_elementwise(node) || is_view(node.op)) &&
            std::ranges::any_of(node.inputs, [&](NodeId input) { return is_count_[input]; }));
  }

  // As a partial convolution does. Where the count is small, so are the sums, and their errors must be too.
  bool divides_by_a_count(const Node& node) const {
    return is_elementwise(node) &&
           std::ranges::count(expression_of(node.op)->terms, Fn::kDiv, &Term::fn) > 0 &&
           is_count_[node.inputs.back()];
  }

  // Finds the constants that may not be merged with others or moved, whatever reads the result.
  void check_constant(NodeId id) {
    constexpr size_t kLongestPath = 8;
    const WithConstant own = with_constant(graph_, graph_[id]);
    if (own.magnitude == 0) return;
    // Without its factor a sum could overflow, and with it a weight.
    const int most_exponent = multiplied_[id] && own.is_scalar ? 12 : 40;
    if (own.scales && std::abs(std::log2(own.magnitude)) > most_exponent) as_written_[id] = true;
    // A large factor makes a step of a count's error, once the product is clipped.
    if (own.scales && own.magnitude >= 1e3)
      needed_[own.tensor] = std::max(needed_[own.tensor], Exactness::kZeros);
    if (!own.adds) return;
    // A denormal is a guard against zero.
    if (own.magnitude < std::numeric_limits<float>::min()) as_written_[id] = true;
    // Adding a large number and taking it away again rounds, and a small one that follows a large one is a
    // guard.
    std::vector<NodeId> path = {id};
    for (NodeId at = own.tensor; path.size() < kLongestPath; at = graph_[at].inputs[0]) {
      path.push_back(at);
      if (const WithConstant before = with_constant(graph_, graph_[at]);
          before.adds && before.magnitude > 0) {
        const double octaves = std::log2(before.magnitude / own.magnitude);
        const bool rounds = before.magnitude >= 256 && std::abs(octaves) < 1;
        if (!rounds && (octaves < 12 || !own.is_scalar)) return;
        for (const NodeId step : path) as_written_[step] = true;
        if (rounds) needed_[before.tensor] = Exactness::kAll;
        return;
      }
      const Node& node = graph_[at];
      if (node.inputs.empty() || !(is_view(node.op) || is_elementwise(node))) return;
    }
  }

  // The same with a number that is known only at run time.
  void check_cancellation(NodeId id) {
    const auto applies = [&](NodeId at, Fn fn) {
      return is_elementwise(graph_[at]) && graph_[at].inputs.size() == 2 &&
             expression_of(graph_[at].op)->terms.back().fn == fn;
    };
    const std::vector<NodeId>& inputs = graph_[id].inputs;
    if (applies(id, Fn::kSub) && applies(inputs[0], Fn::kAdd) &&
        std::ranges::count(graph_[inputs[0]].inputs, inputs[1]) > 0)
      as_written_[id] = as_written_[inputs[0]] = true;
  }

  void visit(NodeId id) {
    const Node& node = graph_[id];
    const auto* map = node.as<op::Map>();
    check_constant(id);
    check_cancellation(id);
    Exactness passed = possible_[id] == Exactness::kNone ? Exactness::kNone : needed_[id];
    if (node.as<op::TopK>() || (map != nullptr && (has_step(map->expr) || divides_by_a_count(node))))
      passed = Exactness::kAll;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const NodeId input = node.inputs[i];
      needed_[input] = std::max(needed_[input], passed);
      if (is_elementwise(node) && is_singular_at_zero(map->expr, i))
        needed_[input] = std::max(needed_[input], Exactness::kZeros);
      if (node.as<op::MatMul>() || (is_view(node.op) && multiplied_[id])) multiplied_[input] = true;
    }
  }

  const Graph& graph_;
  std::vector<Exactness> possible_;
  std::vector<Exactness> needed_;
  std::vector<bool> is_count_;  // of the set pixels under a window, or a function of that
  std::vector<bool> as_written_;
  std::vector<bool> multiplied_;  // a MatMul reads it, or a view of it
};

// `wanted` gives the mark of each term, and `sums` that of a Conv or a MatMul.
std::optional<NodeId> with_marks(Rewriter& graph, const Node& node, bool sums,
                                 const std::function<bool(const Expr&, const Term&)>& wanted) {
  if (!node.as<op::Map>() && epilogue_of(node) == nullptr) return std::nullopt;
  Node marked = node;
  auto* conv = std::get_if<op::Conv>(&marked.op);
  bool* flag = conv != nullptr         ? &conv->exact
               : node.as<op::MatMul>() ? &limits_of(marked.op)->exact
                                       : nullptr;
  bool changed = flag != nullptr && std::exchange(*flag, sums) != sums;
  Expr& expr = *expression_of(marked.op);
  for (Term& term : expr.terms) {
    const bool exact = wanted(expr, term);
    changed |= std::exchange(term.exact, exact) != exact;
  }
  return changed ? std::optional(graph.add(std::move(marked))) : std::nullopt;
}

// Whether the sums are marked, and could be mixed without the mark.
bool keeps_mark(const Rewriter& graph, const Node& node) {
  const auto* conv = node.as<op::Conv>();
  const auto* matmul = node.as<op::MatMul>();
  if (conv != nullptr ? !conv->exact || conv->groups > 1 : matmul == nullptr || !matmul->limits.exact)
    return false;
  if (conv != nullptr &&
      std::ranges::any_of(conv->window, [](const WindowAxis& axis) { return axis.size > 1; }))
    return true;
  const Tensor* weights = graph.constant(node.inputs[1]);
  if (weights == nullptr || has_integer_data(node.op)) return false;
  const Shape& shape = weights->shape();
  return conv != nullptr ? !is_always_exact(shape[1], shape[0])
                         : !is_always_exact(shape.end()[-2], shape.back());
}

}  // namespace

bool mark_exact(Graph& source) {
  const Analysis analysis(source);
  return rewrite(source, [&](Rewriter& graph, const Node& node) {
    const NodeId id = graph.source_id();
    return with_marks(graph, node, analysis.keeps_sums(id), [&](const Expr&, const Term& term) {
      return term.dtype == DType::kFloat32 && is_arithmetic(term.fn) && analysis.keeps_arithmetic(id);
    });
  });
}

// A kernel takes two liberties with an addition: it fuses a product into it, and starts a sum from a bias.
bool unmark_exact(Graph& source) {
  return rewrite(source, [](Rewriter& graph, const Node& node) {
    const bool sums = keeps_mark(graph, node);
    return with_marks(graph, node, sums, [&](const Expr& expr, const Term& term) {
      const auto invites_liberty = [&](int arg) {
        return expr.terms[arg].fn == Fn::kMul || (epilogue_of(node) != nullptr && expr.terms[arg] == Term{});
      };
      return term.exact && term.fn == Fn::kAdd &&
             std::ranges::any_of(std::span(term.args).first(2), invites_liberty);
    });
  });
}

}  // namespace graph_tune::passes
