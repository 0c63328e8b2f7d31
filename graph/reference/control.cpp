// The reference of a graph whose extents vary or that has control flow: each node in turn, at the values that
// the symbols have by then.
#include "graph/passes/rewriter.h"
#include "graph/reference/primitives.h"
#include "graph/reference/tuples.h"
#include "graph/symbols.h"

namespace graph_tune::reference {
namespace {

using Kind = op::Control::Kind;

class Interpreter {
 public:
  Interpreter(const Graph& graph, const NodeEvaluator& evaluate)
      : graph_(graph),
        evaluate_(evaluate),
        values_(graph.size()),
        partners_(graph.size()),
        last_use_(graph.size()) {
    const std::vector<int> regions = regions_of(graph);
    std::vector<NodeId> open;
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId input : graph[id].inputs)
        last_use_[input] = std::max(last_use_[input], regions[input] == regions[id] ? id : graph.size());
      const auto* control = graph[id].as<op::Control>();
      if (control != nullptr && control->opens_region()) open.push_back(id);
      if (control == nullptr || control->kind != Kind::kEnd) continue;
      partners_[id] = open.back();
      partners_[open.back()] = id;
      open.pop_back();
    }
    for (const Port& port : graph.outputs) last_use_[port.node] = graph.size();
  }

  std::vector<Tensor> run(Inputs inputs) {
    take_inputs(inputs);
    // A node that nothing reads is not run, so an index of its own that is out of range fails nothing.
    const std::vector<int> uses = passes::count_uses(graph_);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      if (const auto* control = node.as<op::Control>()) {
        id = follow(id, *control);
      } else if (uses[id] > 0 && !node.as<op::Input>()) {
        std::optional<Value> tuple = evaluate_tuple(node, values_);
        values_[id] = tuple ? *std::move(tuple) : Value{compute(id)};
        for (const NodeId input : node.inputs) {
          if (last_use_[input] == id) values_[input] = {};
        }
      }
    }
    std::vector<Tensor> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const Port& port : graph_.outputs) outputs.push_back(values_[port.node].tensor);
    return outputs;
  }

 private:
  void take_inputs(Inputs inputs) {
    std::vector<Shape> shapes;
    for (size_t i = 0; i < inputs.size(); ++i)
      shapes.push_back((values_[graph_.inputs[i].node].tensor = inputs[i]).shape());
    const std::vector<Extents> declared = input_shapes_of(graph_);
    const std::optional<SymbolValues> dimensions = dimensions_of(declared, shapes);
    if (!dimensions) throw InputError("the inputs' shapes do not fit the graph, or each other");
    symbols_ = *dimensions;
    check_requirements(graph_, symbols_);
    value_of_ = substitution_of(symbols_);
  }

  Tensor compute(NodeId id) {
    const Node& node = graph_[id];
    const TensorType type{node.type.dtype, substituted(node.type.shape, value_of_).fixed()};
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const NodeId input : node.inputs) inputs.push_back(values_[input].tensor);
    if (const auto* store = node.as<op::Store>()) {
      if (store->mode == op::Store::Mode::kNextTurn) return next_turns_.back()[store->variable] = inputs[0];
      return variables_[store->variable][value_of_(store->row).fixed()] = inputs[0];
    }
    if (type.elements() == 0) return Tensor(type);
    if (const auto* load = node.as<op::Load>()) return loaded(load->variable, type);
    return evaluate_(id, substituted(node.op, value_of_), inputs, type, symbols_);
  }

  Tensor loaded(int variable, const TensorType& type) {
    Tensor result(type);
    std::byte* to = result.data();
    for (int64_t row = 0; to < result.data() + type.bytes(); ++row) {
      const Tensor& stored = variables_[variable].at(row);
      to = std::copy_n(stored.data(), stored.type().bytes(), to);
    }
    return result;
  }

  // Returns the node before the one that runs next.
  NodeId follow(NodeId id, const op::Control& control) {
    const bool holds = value_of_(control.condition.margin).fixed() >= 0;
    if (control.kind == Kind::kRequire && !holds) throw InputError(control.message);
    if (control.opens_region() && !holds) return partners_[id];
    if (control.opens_region()) next_turns_.emplace_back();
    if (control.kind == Kind::kEnd) {
      for (const auto& [variable, tensor] : next_turns_.back()) variables_[variable][0] = tensor;
      next_turns_.pop_back();
      return std::get<op::Control>(graph_[partners_[id]].op).kind == Kind::kWhile ? partners_[id] - 1 : id;
    }
    for (size_t i = 0; i < control.symbols.size(); ++i) {
      symbols_[control.symbols[i].symbol()->number] =
          control.kind == Kind::kAssign ? value_of_(control.values[i]).fixed()
                                        : std::clamp(variables_[control.variable][0].values<int64_t>()[i],
                                                     -kMaxElements - 1, kMaxElements + 1);
    }
    if (!control.symbols.empty()) value_of_ = substitution_of(symbols_);
    return id;
  }

  const Graph& graph_;
  const NodeEvaluator& evaluate_;
  std::vector<Value> values_;
  std::vector<NodeId> partners_;  // the other end of a region
  std::vector<NodeId> last_use_;
  SymbolValues symbols_;
  Substitution value_of_ = substitution_of({});
  std::map<int, std::map<int64_t, Tensor>> variables_;  // by row
  std::vector<std::map<int, Tensor>> next_turns_;       // of each open region
};

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, Inputs inputs, const NodeEvaluator& evaluate) {
  return Interpreter(graph, evaluate).run(inputs);
}

}  // namespace graph_tune::reference
