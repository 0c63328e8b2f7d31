#include "graph/packing/row_analysis.h"

#include <algorithm>

#include "graph/passes/formula.h"
#include "graph/passes/views.h"

namespace graph_tune::packing {
namespace {

using namespace passes;

// The mildest value that models hide a key with. Scores do not lie so far apart by themselves.
constexpr double kHidden = -9999;

// Reads the expression of a Map or of an Attention for conditions on rows.
class Conditions {
 public:
  // `operands` has a node for each input of `expr`, or -1. A condition may not depend on a `late` node.
  Conditions(const Graph& graph, const std::vector<bool>& late, const Expr& expr,
             std::vector<NodeId> operands, TokenAxes axes, int rank)
      : expr_(expr), operands_(std::move(operands)), axes_(axes), rank_(rank) {
    for (const Term& term : expr.terms) {
      bool is_of_rows = !is_leaf(term.fn) && !is_reduction(term.fn);
      for (int i = 0; i < arity(term.fn); ++i) is_of_rows = is_of_rows && is_of_rows_[term.args[i]];
      if (const NodeId id = term.fn == Fn::kInput ? operands_[term.integer] : -1; id >= 0 && !late[id]) {
        const Extents& shape = graph[id].type.shape;
        is_of_rows = shape.product() == shape[axes.position] * (axes.is_merged() ? 1 : shape[axes.item]);
      }
      is_of_rows_.push_back(is_of_rows);
    }
  }

  // The keys that the term does not hide from every query, if a mask of padding is a part of it.
  std::optional<Rows> visible(int term) const {
    const Term& own = expr_.terms[term];
    if (own.fn == Fn::kInput && is_of_rows_[term]) return beyond(term, Fn::kLessEqual, kHidden);
    std::optional<Rows> found;
    if (own.fn == Fn::kAdd) found = visible(own.args[0]);
    if (own.fn == Fn::kAdd && !found) found = visible(own.args[1]);
    for (const int branch : {1, 2}) {
      if (found || own.fn != Fn::kSelect) break;
      const Term& other = expr_.terms[own.args[3 - branch]];
      if (other.fn != Fn::kConstant || other.real > kHidden) continue;
      found = implied_by(own.args[0], branch == 1);
      if (!found) found = visible(own.args[branch]);
    }
    return found;
  }

  // The rows of an input that the result depends on, if a selection or a factor of 0 leaves the others out.
  std::optional<Rows> needed_of(int input) const {
    const auto is_it = [&](int term) {
      return term >= 0 && expr_.terms[term].fn == Fn::kInput && expr_.terms[term].integer == input;
    };
    const auto reads_it = [&](const Term& term) { return std::ranges::any_of(term.args, is_it); };
    if (std::ranges::count_if(expr_.terms, reads_it) != 1) return std::nullopt;
    const Term& reader = *std::ranges::find_if(expr_.terms, reads_it);
    if (reader.fn == Fn::kSelect && !is_it(reader.args[0]) && is_it(reader.args[1]) != is_it(reader.args[2]))
      return implied_by(reader.args[0], is_it(reader.args[1]));
    const int factor = reader.args[is_it(reader.args[0]) ? 1 : 0];
    if (reader.fn != Fn::kMul || reader.dtype != DType::kFloat32 || !is_of_rows_[factor]) return std::nullopt;
    return beyond(factor, Fn::kEqual, 0);
  }

 private:
  // A condition on rows that holds wherever the term has this value.
  std::optional<Rows> implied_by(int term, bool value) const {
    const Term& own = expr_.terms[term];
    if (is_of_rows_[term]) {
      Expr test = up_to(expr_, term);
      if (!value) test.apply(Fn::kNot, term);
      return rows_of(test);
    }
    if (own.fn == Fn::kNot) return implied_by(own.args[0], !value);
    if (own.fn != (value ? Fn::kAnd : Fn::kOr)) return std::nullopt;
    const std::optional<Rows> first = implied_by(own.args[0], value);
    return first ? first : implied_by(own.args[1], value);
  }

  // Where the comparison of the term with the number does not hold.
  std::optional<Rows> beyond(int term, Fn comparison, double number) const {
    Expr test = up_to(expr_, term);
    test.apply(Fn::kNot, test.apply(comparison, term, test.real(number)));
    return rows_of(test);
  }

  std::optional<Rows> rows_of(const Expr& test) const {
    const Formula formula = tidied(test, operands_);
    return formula.inputs.empty() ? std::nullopt
                                  : std::optional(Rows{formula.expr, formula.inputs, axes_, rank_});
  }

  const Expr& expr_;
  std::vector<NodeId> operands_;
  TokenAxes axes_;
  int rank_;
  std::vector<bool> is_of_rows_;  // for each term: whether it varies from token to token alone
};

template <class T>
void add_once(std::vector<T>& items, T item) {
  if (std::ranges::count(items, item) == 0) items.push_back(std::move(item));
}

class Analyser {
 public:
  explicit Analyser(const Graph& graph)
      : graph_(graph), late_(follows_products(graph)), is_whole_(graph.size()) {
    for (const Port& output : graph.outputs) is_whole_[output.node] = true;
  }

  std::optional<RowAnalysis> run() {
    NodeId first = 0;
    while (first < graph_.size() && !visible_keys(graph_[first])) ++first;
    if (first == graph_.size()) return std::nullopt;
    items_ = graph_[first].type.shape[0];
    length_ = graph_[graph_[first].inputs[1]].type.shape.end()[-2];
    find_ranges();
    do label();
    while (find_needs());
    return result_.visible.empty() ? std::nullopt : std::optional(result_);
  }

 private:
  const Extents& shape(NodeId id) const { return graph_[id].type.shape; }
  // The position axis has the items too if there is one alone.
  TokenAxes axes_of(int item, int position) const { return {items_ == 1 ? position : item, position}; }

  static Rows scores_of(const Node& attention) {
    const int rank = attention.type.rank();
    Rows rows{attention.as<op::Attention>()->scores,
              {attention.inputs.begin() + 2, attention.inputs.end()},
              {0, rank - 1},
              rank};
    rows.operands[0] = -1;
    return rows;
  }

  std::optional<Rows> visible_keys(const Node& node) const {
    if (node.as<op::Attention>() == nullptr || node.type.rank() < 3) return std::nullopt;
    const auto [scores, operands, axes, rank] = scores_of(node);
    return Conditions(graph_, late_, scores, operands, axes, rank)
        .visible(static_cast<int>(scores.terms.size()) - 1);
  }

  // Finds the small tensors that only set the scale by which something is quantised. Taking their range over
  // the kept rows alone moves a result by no more than quantising does.
  void find_ranges() {
    is_range_.assign(graph_.size(), true);
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const Node& node = graph_[id];
      is_range_[id] =
          is_range_[id] && !is_whole_[id] && node.type.is_fixed() && node.type.elements().fixed() <= 2;
      const Expr* expr = expression_of(node.op);
      const bool quantises = expr != nullptr && (is_quantised(*expr) || has_integer_data(node.op));
      for (const NodeId input : node.inputs)
        is_range_[input] = is_range_[input] && (is_range_[id] || quantises);
    }
  }

  std::optional<TokenAxes> leading_tokens(const Extents& shape) const {
    const int rank = static_cast<int>(shape.size());
    for (int axis = 0; axis + 1 < rank; ++axis) {
      if (shape[axis] == items_ * length_ && shape.product(0, axis) == 1) return TokenAxes{axis, axis};
    }
    if (rank > 2 && shape[0] == items_ && shape[1] == length_) return TokenAxes{0, 1};
    if (rank > 2 && shape[0] == length_ && shape[1] == items_) return TokenAxes{1, 0};
    return std::nullopt;
  }

  // A reshape leaves the distances between items, and between positions, as they are.
  std::optional<TokenAxes> reshaped(const Extents& from, TokenAxes axes, const Extents& to) const {
    const auto stride = [](const Extents& shape, int axis) {
      return shape.product(axis + 1, static_cast<int>(shape.size()));
    };
    const auto find = [&](const Extent& extent, const Extent& distance) {
      int axis = static_cast<int>(to.size()) - 1;
      while (axis >= 0 && !(to[axis] == extent && stride(to, axis) == distance)) --axis;
      return axis;
    };
    const Extent of_positions = stride(from, axes.position);
    const Extent of_items = axes.is_merged() ? of_positions * length_ : stride(from, axes.item);
    if (const int merged = find(items_ * length_, of_positions);
        merged >= 0 && of_items == of_positions * length_)
      return TokenAxes{merged, merged};
    const TokenAxes own{find(items_, of_items), find(length_, of_positions)};
    return own.item >= 0 && own.position >= 0 && !own.is_merged() ? std::optional(own) : std::nullopt;
  }

  bool keeps_axis(const Node& slice, int axis) const {
    const op::Slice& view = *slice.as<op::Slice>();
    return slice.type.shape[axis] == shape(slice.inputs[0])[axis] && view.starts[axis] == 0 &&
           view.steps[axis] == 1;
  }

  // The axes of the result, if each of its rows comes from that row of the inputs, which have `axes`.
  std::optional<TokenAxes> by_rows(const Node& node, TokenAxes axes) const {
    const auto holds_for_both = [&](const auto& holds) {
      return holds(axes.item) && holds(axes.position) ? std::optional(axes) : std::nullopt;
    };
    if (node.as<op::Reshape>()) return reshaped(shape(node.inputs[0]), axes, node.type.shape);
    if (const auto* transpose = node.as<op::Transpose>()) {
      const std::vector<int> moved = inverse_of(transpose->permutation);
      return TokenAxes{moved[axes.item], moved[axes.position]};
    }
    if (node.as<op::Slice>()) return holds_for_both([&](int axis) { return keeps_axis(node, axis); });
    if (const auto* concat = node.as<op::Concat>())
      return holds_for_both([&](int axis) { return axis != concat->axis; });
    if (const auto* map = node.as<op::Map>(); map != nullptr && !has_position(map->expr))
      return holds_for_both([&](int axis) { return std::ranges::count(map->axes, axis) == 0; });
    if (!node.as<op::MatMul>() || graph_[node.inputs[1]].as<op::Constant>() == nullptr) return std::nullopt;
    const int rows = node.type.rank() - 2;
    return holds_for_both(
        [&](int axis) { return axis == rows || (axis < rows && shape(node.inputs[1])[axis] == 1); });
  }

  void label_attention(NodeId id) {
    const Node& node = graph_[id];
    const TokenAxes axes = axes_of(0, node.type.rank() - 2);
    const auto is_packed = [&](int input) { return result_.packed[node.inputs[input]] == axes; };
    const bool packs_queries = is_packed(0) && !is_whole_[id];
    // The masks must be known ahead, and may differ from query to query only where those are packed too.
    const auto is_unfit = [&](NodeId input) {
      return late_[input] || (!packs_queries && shape(input).end()[-2] != 1);
    };
    if (node.type.shape[0] != items_ || !is_packed(1) || !is_packed(2) || !visible_keys(node) ||
        std::ranges::any_of(std::span(node.inputs).subspan(3), is_unfit))
      return;
    if (packs_queries) result_.packed[id] = axes;
    result_.reads_packed[id] = result_.packed[id] || !result_.packed[node.inputs[0]];
  }

  void label() {
    result_ = {items_, length_, std::vector<std::optional<TokenAxes>>(graph_.size()),
               std::vector<bool>(graph_.size())};
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (node.as<op::Attention>()) {
        label_attention(id);
        continue;
      }
      std::vector<TokenAxes> given;
      for (const NodeId input : node.inputs) {
        if (const auto& axes = result_.packed[input]) add_once(given, *axes);
      }
      if (const auto own =
              given.empty() && node.as<op::MatMul>() ? leading_tokens(shape(node.inputs[0])) : std::nullopt)
        given = {*own};
      if (given.size() != 1 || is_whole_[id]) continue;
      result_.packed[id] = by_rows(node, given[0]);
      result_.reads_packed[id] = result_.packed[id] || takes_range(id);
    }
  }

  bool takes_range(NodeId id) const {
    const auto* map = graph_[id].as<op::Map>();
    const auto adds_up = [](const Term& term) {
      return term.fn == Fn::kSum || term.fn == Fn::kProduct || term.fn == Fn::kCount ||
             term.fn == Fn::kPosition;
    };
    const auto fits = [&](NodeId input) {
      return result_.packed[input] || graph_[input].type.elements() == 1;
    };
    return map != nullptr && is_range_[id] && std::ranges::none_of(map->expr.terms, adds_up) &&
           std::ranges::all_of(graph_[id].inputs, fits);
  }

  // Notes which rows a node that keeps all of its own needs of a packed input. False if it needs them all.
  bool note_need(const Node& node, int input, TokenAxes axes) {
    if (const auto* slice = node.as<op::Slice>()) {
      if (node.type.shape[axes.position] != 1 ||
          (axes.is_merged() ? items_ != 1 : !keeps_axis(node, axes.item)))
        return false;
      add_once(result_.read_positions, slice->starts[axes.position]);
      return true;
    }
    const auto* map = node.as<op::Map>();
    const auto rows =
        map != nullptr
            ? Conditions(graph_, late_, map->expr, node.inputs, axes, node.type.rank()).needed_of(input)
            : std::nullopt;
    if (rows) add_once(result_.read, *rows);
    return rows.has_value();
  }

  // Returns whether more nodes turned out to need all their rows.
  bool find_needs() {
    bool found = false;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const Node& node = graph_[id];
      const bool reads_packed = result_.reads_packed[id] && !(result_.packed[id] && is_whole_[id]);
      if (const auto keys = reads_packed ? visible_keys(node) : std::nullopt) {
        add_once(result_.visible, *keys);
        add_once(result_.scores, scores_of(node));
      }
      for (int i = 0; !reads_packed && i < std::ssize(node.inputs); ++i) {
        const std::optional<TokenAxes>& axes = result_.packed[node.inputs[i]];
        if (axes && !note_need(node, i, *axes)) found = is_whole_[node.inputs[i]] = true;
      }
    }
    return found;
  }

  const Graph& graph_;
  std::vector<bool> late_;
  std::vector<bool> is_whole_;  // all of its rows are needed
  std::vector<bool> is_range_;
  Extent items_;
  Extent length_;
  RowAnalysis result_;
};

}  // namespace

std::vector<bool> follows_products(const Graph& graph) {
  std::vector<bool> follows(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    follows[id] = graph[id].as<op::MatMul>() ||
                  std::ranges::any_of(graph[id].inputs, [&](NodeId input) { return follows[input]; });
  return follows;
}

std::optional<RowAnalysis> analyse_rows(const Graph& graph) { return Analyser(graph).run(); }

}  // namespace graph_tune::packing
