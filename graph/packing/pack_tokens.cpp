// A packed tensor holds the kept rows of all items back to back, along its axis of positions, and has one
// item. Packing and unpacking are gathers.
#include <algorithm>
#include <map>
#include <numeric>

#include "graph/packing/row_analysis.h"
#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/views.h"
#include "graph/symbols.h"

namespace graph_tune::passes {
namespace {

using namespace packing;

// No importer numbers so many symbols.
constexpr int kRowsSymbol = 1 << 22;

// What the kept rows are found from then comes before the first node that is packed.
Graph with_products_last(const Graph& graph) {
  const std::vector<bool> late = follows_products(graph);
  Graph sorted;
  std::vector<NodeId> moved(graph.size());
  for (const bool is_late : {false, true}) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (late[id] != is_late) continue;
      Node node = graph[id];
      for (NodeId& input : node.inputs) input = moved[input];
      moved[id] = sorted.add(std::move(node));
    }
  }
  for (const auto& [name, id] : graph.inputs) sorted.inputs.push_back({name, moved[id]});
  for (const auto& [name, id] : graph.outputs) sorted.outputs.push_back({name, moved[id]});
  return sorted;
}

// The order of axes that has those of the tokens first.
std::vector<int> tokens_first(TokenAxes axes, int rank) {
  std::vector<int> order = axes.is_merged() ? std::vector{axes.item} : std::vector{axes.item, axes.position};
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != axes.item && axis != axes.position) order.push_back(axis);
  }
  return order;
}

Extents with_tokens(Extents shape, TokenAxes axes, const Extent& items, const Extent& length) {
  shape[axes.item] = items;
  shape[axes.position] = axes.is_merged() ? items * length : length;
  return shape;
}

class Packer {
 public:
  Packer(const Graph& source, RowAnalysis analysis) : source_(source), analysis_(std::move(analysis)) {}

  std::optional<NodeId> rewrite(Rewriter& graph, Node node) {
    graph_ = &graph;
    name_.clear();
    const NodeId id = graph.source_id();
    const std::vector<NodeId>& sources = source_[id].inputs;
    if (!analysis_.reads_packed[id]) {
      for (size_t i = 0; i < sources.size(); ++i) {
        if (const auto& axes = analysis_.packed[sources[i]]) unpack(node, i, *axes);
      }
      return graph.add(std::move(node));
    }
    if (keep_ < 0) find_rows();
    name_.clear();
    const std::optional<TokenAxes>& axes = analysis_.packed[id];
    if (auto* attention = std::get_if<op::Attention>(&node.op)) {
      attention->packing = axes ? op::Attention::Packing::kQueriesAndKeys : op::Attention::Packing::kKeys;
      node.inputs.insert(node.inputs.end(), {ends_, positions_});
    } else {
      for (size_t i = 0; axes && i < sources.size(); ++i) {
        const bool are_weights = node.as<op::MatMul>() != nullptr && i == 1;
        if (!analysis_.packed[sources[i]] && !are_weights) node.inputs[i] = packed(node.inputs[i], *axes);
      }
    }
    if (axes) node.type.shape = with_tokens(node.type.shape, *axes, 1, count_);
    return graph.add(std::move(node));
  }

 private:
  NodeId add(Op op, std::vector<NodeId> inputs, DType dtype, Extents shape) {
    return graph_->add({std::move(op), std::move(inputs), {dtype, std::move(shape)}, name_});
  }
  NodeId view(Op op, NodeId id, Extents shape) {
    return add(std::move(op), {id}, (*graph_)[id].type.dtype, std::move(shape));
  }
  NodeId transposed(NodeId id, const std::vector<int>& order) {
    return std::ranges::is_sorted(order) ? id
                                         : view(op::Transpose{order}, id, permuted(graph_->shape(id), order));
  }
  NodeId map(const Formula& formula, Extents shape, std::vector<int> axes = {}) {
    return add(op::Map{formula.expr, std::move(axes)}, formula.inputs, formula.expr.terms.back().dtype,
               std::move(shape));
  }
  NodeId integer(const Extent& value, int rank) {
    return add(op::Integers{{value}}, {}, DType::kInt64, Extents(rank, 1));
  }

  // The tokens along one first axis. A tensor that repeats along them is spelled out.
  NodeId as_rows(NodeId id, TokenAxes axes, const Extent& items, const Extent& length) {
    const Extents shape = with_tokens(graph_->shape(id), axes, items, length);
    op::Slice repeats = op::whole_slice(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis)
      repeats.steps[axis] = shape[axis] == graph_->shape(id)[axis] ? 1 : 0;
    id = transposed(view(repeats, id, shape), tokens_first(axes, static_cast<int>(shape.size())));
    Extents rows = graph_->shape(id);
    if (!axes.is_merged()) rows.erase(rows.begin());
    rows[0] = items * length;
    return view(op::Reshape{}, id, rows);
  }

  // The inverse, for a tensor of this shape.
  NodeId from_rows(NodeId rows, TokenAxes axes, const Extents& shape) {
    const std::vector<int> order = tokens_first(axes, static_cast<int>(shape.size()));
    return transposed(view(op::Reshape{}, rows, permuted(shape, order)), inverse_of(order));
  }

  NodeId gathered(NodeId rows, NodeId numbers) {
    Extents shape = graph_->shape(rows);
    shape[0] = graph_->shape(numbers)[0];
    return add(op::Gather{0}, {rows, numbers}, (*graph_)[rows].type.dtype, shape);
  }

  NodeId by_token(NodeId flags, TokenAxes axes) {
    return view(op::Reshape{}, as_rows(flags, axes, analysis_.items, analysis_.length),
                {analysis_.items, analysis_.length});
  }

  // As a bool for each item and position.
  NodeId flags_of(Rows rows) {
    for (NodeId& operand : rows.operands) operand = graph_->translated(operand);
    const NodeId flags = map({rows.test, rows.operands},
                             broadcast_with(Extents(rows.rank, 1), graph_->built(), rows.operands));
    return by_token(flags, rows.axes);
  }

  // Of an operand of the scores: the elements where the query is the key, as one row.
  NodeId diagonal_of(NodeId id) {
    Extents shape = graph_->shape(id);
    const Extent rows = std::exchange(shape.end()[-2], 1);
    const Extent columns = shape.back();
    shape.back() = rows * columns;
    id = view(op::Reshape{}, id, shape);
    if (rows == 1 || columns == 1) return id;
    op::Slice diagonal = op::whole_slice(shape.size());
    diagonal.steps.back() = columns + 1;
    shape.back() = columns;
    return view(diagonal, id, shape);
  }

  // For each item and position, whether the masks of some head come near to hiding that token from itself.
  NodeId hidden_from_itself(const Rows& scores) {
    constexpr float kNearlyHidden = -5000;
    Composer composer;
    std::vector<int> arguments = {composer.real(0)};
    for (const NodeId operand : std::span(scores.operands).subspan(1))
      arguments.push_back(
          composer.operand(diagonal_of(graph_->translated(operand)), source_[operand].type.dtype));
    const int score = composer.expand(scores.test, arguments);
    const int is_hidden =
        composer.add({Fn::kLessEqual, DType::kBool, {score, composer.real(kNearlyHidden), -1}});
    const Formula formula = composer.finish(composer.add({Fn::kLargest, DType::kBool, {is_hidden, -1, -1}}));
    Extents shape = broadcast_with(Extents(scores.rank, 1), graph_->built(), formula.inputs);
    std::vector<int> heads(scores.rank - 2);
    std::iota(heads.begin(), heads.end(), 1);
    for (const int axis : heads) shape[axis] = 1;
    return by_token(map(formula, shape, heads), scores.axes);
  }

  // A query to which no key is visible attends to all of its item's, the padded ones too. So an item keeps
  // all its rows unless it has a visible one, and each row that it needs can see itself.
  NodeId rows_to_keep() {
    Composer composer;
    const auto apply = [&](Fn fn, int a, int b = -1) { return composer.add({fn, DType::kBool, {a, b, -1}}); };
    int read = composer.add({.fn = Fn::kConstant, .dtype = DType::kBool});
    for (const Rows& rows : analysis_.read)
      read = apply(Fn::kOr, read, composer.operand(flags_of(rows), DType::kBool));
    for (const Extent& position : analysis_.read_positions) {
      const NodeId positions = add(op::Map{{{{.fn = Fn::kPosition, .dtype = DType::kInt64, .integer = 1}}}},
                                   {}, DType::kInt64, {1, analysis_.length});
      read = apply(Fn::kOr, read,
                   apply(Fn::kEqual, composer.operand(positions, DType::kInt64),
                         composer.operand(integer(position, 2), DType::kInt64)));
    }
    int keep = read;
    for (const Rows& rows : analysis_.visible) {
      const int visible = composer.operand(flags_of(rows), DType::kBool);
      keep = apply(Fn::kOr, apply(Fn::kOr, keep, visible), apply(Fn::kNot, apply(Fn::kLargest, visible)));
    }
    const Extents shape = {analysis_.items, analysis_.length};
    NodeId kept = map(composer.finish(keep), shape, {1});
    Expr widening = identity_expr(DType::kBool);
    widening.apply(
        Fn::kOr, 0,
        widening.apply(Fn::kLargest, widening.apply(Fn::kAnd, 0, widening.input(1, DType::kBool))));
    for (const Rows& scores : analysis_.scores)
      kept = map({widening, {kept, hidden_from_itself(scores)}}, shape, {1});
    return kept;
  }

  void find_rows() {
    constexpr DType kInt = DType::kInt64;
    const Extent& length = analysis_.length;
    const Extent tokens = analysis_.items * length;
    name_ = "tokens";
    keep_ = view(op::Reshape{}, rows_to_keep(), {tokens});
    const NodeId list = add(op::Find{}, {keep_}, kInt, {tokens + 1});
    add(op::Store{}, {view(op::whole_slice(1), list, {1})}, kInt, {1});
    // Schedules are chosen as if no token were padding.
    const Extent found(Symbol{kRowsSymbol, "tokens", 0, kMaxElements, kMaxElements});
    graph_->add({op::Control{.kind = op::Control::Kind::kBind, .symbols = {found}}});
    count_ = min(found, tokens);
    numbers_ = view(op::Slice{{1}, {1}}, list, {count_});

    Expr remainder = identity_expr(kInt);
    remainder.apply(Fn::kRem, 0, remainder.input(1, kInt));
    positions_ = map({remainder, {numbers_, integer(length, 1)}}, {count_});
    Expr widening = identity_expr(DType::kBool);
    widening.cast(0, kInt);
    const NodeId counts = add(op::CumSum{}, {map({widening, {keep_}}, {tokens})}, kInt, {tokens});
    ends_ = view(op::Slice{{length - 1}, {length}}, counts, {analysis_.items});
    Expr before = identity_expr(kInt);
    before.apply(Fn::kSub, 0, before.integer(1, kInt));
    places_ = map({before, {counts}}, {tokens});
  }

  // The packed copy takes the tensor's name over, since a config knows a layer's data by that.
  NodeId packed(NodeId id, TokenAxes axes) {
    const Node node = (*graph_)[id];
    if (node.type.shape[axes.item] == 1 && node.type.shape[axes.position] == 1) return id;
    const auto [entry, is_new] = copies_.try_emplace({id, axes.item, axes.position});
    if (!is_new) return entry->second;
    name_ = node.name;
    const NodeId rows = gathered(as_rows(id, axes, analysis_.items, analysis_.length), numbers_);
    return entry->second = from_rows(rows, axes, with_tokens(node.type.shape, axes, 1, count_));
  }

  // A Slice gets the one position that it reads. Otherwise the rows that were not kept become zeros.
  void unpack(Node& reader, size_t input, TokenAxes axes) {
    NodeId& id = reader.inputs[input];
    const ValueType type = (*graph_)[id].type;
    const NodeId rows = as_rows(id, axes, 1, count_);
    if (auto* slice = std::get_if<op::Slice>(&reader.op)) {
      const op::Slice column{{std::exchange(slice->starts[axes.position], 0)}, {analysis_.length}};
      id = from_rows(gathered(rows, view(column, places_, {analysis_.items})), axes,
                     with_tokens(type.shape, axes, analysis_.items, 1));
      return;
    }
    const Extents shape = with_tokens(type.shape, axes, analysis_.items, analysis_.length);
    const NodeId kept = from_rows(
        keep_, axes, with_tokens(Extents(shape.size(), 1), axes, analysis_.items, analysis_.length));
    id = map({zeros_unless(type.dtype), {kept, from_rows(gathered(rows, places_), axes, shape)}}, shape);
  }

  const Graph& source_;
  RowAnalysis analysis_;
  Rewriter* graph_ = nullptr;
  std::string name_;       // of the nodes that are being added
  Extent count_;           // of the kept rows
  NodeId keep_ = -1;       // for each token: whether it is kept,
  NodeId places_ = -1;     // and if so, its row
  NodeId numbers_ = -1;    // for each row: its token,
  NodeId positions_ = -1;  // and that one's position
  NodeId ends_ = -1;       // of each item's rows
  std::map<std::tuple<NodeId, int, int>, NodeId> copies_;
};

}  // namespace

bool pack_tokens(Graph& graph, bool if_fixed) {
  if (has_control_flow(graph)) return false;
  Graph sorted = with_products_last(graph);
  std::optional<RowAnalysis> analysis = analyse_rows(sorted);
  if (!analysis || analysis->length == 1 || (!if_fixed && (analysis->items * analysis->length).is_fixed()))
    return false;
  Packer packer(sorted, *std::move(analysis));
  graph = sorted;
  return rewrite(graph, [&](Rewriter& built, const Node& node) { return packer.rewrite(built, node); });
}

}  // namespace graph_tune::passes
