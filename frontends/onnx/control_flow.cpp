#include "frontends/onnx/control_flow.h"

#include "frontends/errors.h"
#include "frontends/onnx/loops.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

using Values = std::vector<Value>;

const GraphDef& body_of(const OperatorUse& use, const char* name, size_t inputs, size_t least_outputs) {
  const GraphDef* body = use.find(name) != nullptr ? subgraph(*use.find(name)) : nullptr;
  if (body == nullptr || body->inputs.size() != inputs || body->outputs.size() < least_outputs) {
    if (inputs == 0) reject("\"{}\" is not a graph without inputs", name);
    reject("\"{}\" is not a graph with {} inputs and at least {} outputs", name, inputs, least_outputs);
  }
  return *body;
}

std::vector<NodeId> tensors_of(const Builder& b, std::span<const Value> values) {
  std::vector<NodeId> nodes;
  for (const Value& value : values) {
    if (value.node == Value::kUnknown) throw UnknownResults();
    if (value.node == Value::kAbsent) reject("one of its values is missing");
    if (b.is_tuple(value.node)) refuse("sequences that cross its border");
    nodes.push_back(value.node);
  }
  return nodes;
}

// The nodes, each with the model's type of its counterpart.
Values like(std::span<const Value> counterparts, const std::vector<NodeId>& nodes) {
  Values values(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) values[i] = {nodes[i], counterparts[i].foreign};
  return values;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Extent truth_of(Builder& b, NodeId flag) {
  if (b.dtype(flag) != DType::kBool || equal(b.type(flag).elements(), 1).never())
    reject("the condition is {}, not one bool", to_string(b.type(flag)));
  return b.integers_of(b.type(flag).is_fixed() ? flag : b.reshape(flag, {}))[0];
}

// No one graph serves both branches of an If.
struct RanksDiffer : std::exception {};

// Where the branches of an If leave their results.
class Merge {
 public:
  explicit Merge(Builder& b) : b_(b) {}

  bool is_reached() const { return is_reached_; }

  void add(const Values& values) {
    const std::vector<NodeId> nodes = tensors_of(b_, values);
    if (!std::exchange(is_reached_, true)) start(values);
    if (nodes.size() != results_.size())
      reject("its branches give {} and {} results", results_.size(), nodes.size());
    Extents symbols;
    Extents extents;
    for (size_t i = 0; i < nodes.size(); ++i) {
      Result& result = results_[i];
      const ValueType& own = b_.type(nodes[i]);
      if (own.dtype != result.type.dtype)
        reject("its branches give {} and {}", to_string(result.type), to_string(own));
      if (own.rank() != result.type.rank()) throw RanksDiffer();
      result.type.shape = b_.solved(result.type.shape);
      for (int axis = 0; axis < own.rank(); ++axis) {
        if (own.shape[axis] != result.type.shape[axis]) result.type.shape[axis] = result.symbols[axis];
        symbols.push_back(result.symbols[axis]);
        extents.push_back(own.shape[axis]);
      }
      b_.store(nodes[i], {result.variable});
    }
    b_.assign(symbols, extents);
  }

  Values results() {
    Values values;
    for (const Result& result : results_)
      values.push_back({b_.load(result.variable, result.type), result.foreign});
    return values;
  }

 private:
  struct Result {
    int variable;
    ValueType type;
    ElementType foreign;
    Extents symbols;  // for the extents on which the branches differ
  };

  void start(const Values& values) {
    for (const Value& value : values) {
      Result& result = results_.emplace_back(Result{b_.new_variable(), b_.type(value.node), value.foreign});
      for (const Extent& extent : result.type.shape)
        result.symbols.push_back(b_.new_symbol({0, to_string(extent), 0, kMaxElements, extent.typical()}));
    }
  }

  Builder& b_;
  bool is_reached_ = false;
  std::vector<Result> results_;
};

const GraphDef& branch_of(const OperatorUse& use, bool taken) {
  return body_of(use, taken ? "then_branch" : "else_branch", 0, 0);
}

// A branch that cannot take the shapes is an error only for the runs that enter it.
Values lower_both_branches(const OperatorUse& use, const Condition& condition, const LowerBody& lower) {
  Builder& b = use.builder;
  Merge merge(b);
  bool is_known = true;
  for (const bool taken : {true, false}) {
    const GraphDef& body = branch_of(use, taken);
    b.open_branch(taken ? condition : !condition);
    const NodeId first = b.size();
    std::optional<Values> values;
    try {
      values = lower(body, {});
    } catch (const InputError& error) {
      if (!taken && is_known && !merge.is_reached()) throw;
      b.rewind(first);
      b.fail(error.what());
    }
    const auto is_unknown = [](const Value& value) { return value.node == Value::kUnknown; };
    if (values && std::ranges::any_of(*values, is_unknown)) {
      is_known = false;  // the other branch may lack something too
    } else if (values) {
      merge.add(*values);
    }
    b.close_region();
  }
  if (!is_known) throw UnknownResults();
  return merge.results();
}

Values lower_if(const OperatorUse& use, const LowerBody& lower) {
  Builder& b = use.builder;
  const Condition condition = truth_of(b, use.tensor(0)) > 0;
  const NodeId first = b.size();
  try {
    if (!condition.always() && !condition.never()) return lower_both_branches(use, condition, lower);
  } catch (const RanksDiffer&) {  // as where PyTorch squeezes an axis only if its extent is 1
    b.rewind(first);
  }
  const std::optional<bool> taken = b.decide(condition, "the rank of its results");
  if (!taken && b.known_integers(use.tensor(0))) throw VaryingExtent(condition.margin);
  if (!taken) refuse("branches whose results differ in rank");
  return lower(branch_of(use, *taken), {});
}

// As in ONNX Runtime, the body's condition counts even if the node is given none.
Values lower_loop(const OperatorUse& use, const LowerBody& lower) {
  Builder& b = use.builder;
  const auto initial = std::span(use.inputs).subspan(std::min<size_t>(2, use.inputs.size()));
  const GraphDef& body = body_of(use, "body", initial.size() + 2, initial.size() + 1);
  const Extent trips = use.has(0) ? min(use.size(0, "M"), kMaxElements) : kMaxElements;
  Values last;
  const auto turn = [&](const Extent& number, const std::vector<NodeId>& carried) {
    if (!(trips <= kMostTurns).always())
      require(b, number < kMostTurns, "it has not ended after {} turns, which is the limit", kMostTurns);
    const auto scalar = [&](size_t input, const Extent& value, DType dtype) {
      const auto& declared = body.inputs[input].shape;
      return Value{b.integers({value}, Extents(declared ? declared->size() : 0, 1), dtype)};
    };
    last = lower(
        body, joined({scalar(0, number, DType::kInt64), scalar(1, 1, DType::kBool)}, like(initial, carried)));
    const std::vector<NodeId> nodes = tensors_of(b, last);
    const auto rows = nodes.begin() + 1 + std::ssize(initial);
    return Turn{{nodes.begin() + 1, rows}, {rows, nodes.end()}, truth_of(b, nodes[0])};
  };
  const Turn done =
      add_loop(b, trips, {tensors_of(b, initial), {}, use.has(1) ? truth_of(b, use.tensor(1)) : 1}, turn);
  return like(std::span(last).subspan(1), joined(done.carried, done.rows));
}

NodeId row_of(Builder& b, NodeId x, int axis, const Extent& number) {
  Extents shape = b.shape(x);
  shape.erase(shape.begin() + axis);
  return b.reshape(b.slice_axis(x, axis, number, 1), shape);
}

Extent common_length(Builder& b, const std::vector<NodeId>& tensors, const std::vector<int>& axes) {
  Extent length = b.shape(tensors[0])[axes[0]];
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Extent& own = b.shape(tensors[i])[axes[i]];
    length = b.unite(length, own,
                     [&] { return fmt::format("it scans inputs of the lengths {} and {}", length, own); });
  }
  return length;
}

// `operands` are the states, and then the inputs that are scanned.
Values scan(const OperatorUse& use, const Values& operands, const LowerBody& lower) {
  Builder& b = use.builder;
  const int64_t count = use.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands))
    reject("it cannot scan {} of {} inputs", count, operands.size());
  const auto states = std::span(operands).first(operands.size() - count);
  const auto scanned = std::span(operands).last(count);
  const GraphDef& body = body_of(use, "body", operands.size(), states.size());
  const auto list = [&](std::string_view name, size_t size) {
    const Shape values = use.integers(name, Shape(size, 0));
    if (values.size() != size) reject("\"{}\" has {} values, not {}", name, values.size(), size);
    return values;
  };
  const std::vector<NodeId> sequences = tensors_of(b, scanned);
  const Shape backwards = list(use.opset < 9 ? "directions" : "scan_input_directions", count);
  std::vector<int> axes;
  for (const int64_t axis : list("scan_input_axes", count))
    axes.push_back(checked_axis(axis, b.rank(sequences[axes.size()])));
  const Extent length = common_length(b, sequences, axes);

  Values last;
  Turn done =
      add_loop(b, length, {tensors_of(b, states)}, [&](const Extent& turn, std::vector<NodeId> inputs) {
        for (size_t i = 0; i < sequences.size(); ++i)
          inputs.push_back(row_of(b, sequences[i], axes[i], backwards[i] != 0 ? length - 1 - turn : turn));
        last = lower(body, like(operands, inputs));
        const std::vector<NodeId> nodes = tensors_of(b, last);
        return Turn{{nodes.begin(), nodes.begin() + std::ssize(states)},
                    {nodes.begin() + std::ssize(states), nodes.end()}};
      });

  const Shape reversed = list("scan_output_directions", done.rows.size());
  const Shape places = list("scan_output_axes", done.rows.size());
  for (size_t i = 0; i < done.rows.size(); ++i) {
    NodeId& stack = done.rows[i];
    if (reversed[i] != 0) stack = b.slice_axis(stack, 0, b.shape(stack)[0] - 1, b.shape(stack)[0], -1);
    std::vector<int> order = axis_range(1, b.rank(stack));
    order.insert(order.begin() + checked_axis(places[i], b.rank(stack)), 0);
    stack = b.transpose(stack, order);
  }
  return like(last, joined(done.carried, done.rows));
}

// At opset 8, everything has a batch as its first axis.
Values lower_scan(const OperatorUse& use, const LowerBody& lower) {
  if (use.opset > 8) return scan(use, use.inputs, lower);
  Builder& b = use.builder;
  if (use.has(0)) refuse("\"sequence_lens\"");
  if (use.inputs.size() < 2) reject("it has nothing to scan");
  const auto operands = std::span(use.inputs).subspan(1);
  const std::vector<NodeId> batches = tensors_of(b, operands);
  for (const NodeId batch : batches) checked_axis(0, b.rank(batch));
  Values last;
  const auto item = [&](const Extent& number, const std::vector<NodeId>&) {
    std::vector<NodeId> rows = batches;
    for (NodeId& row : rows) row = row_of(b, row, 0, number);
    last = scan(use, like(operands, rows), lower);
    return Turn{{}, tensors_of(b, last)};
  };
  const Turn done = add_loop(b, common_length(b, batches, std::vector<int>(batches.size())), {}, item);
  return like(last, done.rows);
}

constexpr Operator kOperators[] = {
    {"If", 1, "else_branch then_branch", nullptr,
     "results of one rank, unless the shapes decide the condition"},
    {"Loop", kAnyNumber, "body", nullptr, "carries tensors that keep their rank"},
    {"Scan", kAnyNumber,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     nullptr, "no `sequence_lens`"},
};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

Values lower_control_flow(std::string_view name, const OperatorUse& use, const LowerBody& lower) {
  return (name == "If" ? lower_if : name == "Loop" ? lower_loop : lower_scan)(use, lower);
}

}  // namespace graph_tune::onnx_import
