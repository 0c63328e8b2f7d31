// The network as it runs: a node for each step, port, view and concat.
#include <algorithm>

#include "driver/explain/appraisal.h"
#include "plan/tensor_uses.h"

namespace graph_tune {
namespace {

class NodeLister {
 public:
  NodeLister(const Graph& graph, const TracedPlan& traced)
      : graph_(graph),
        steps_(traced.plan.steps),
        trace_(traced.trace),
        of_tensor_(graph.size(), -1),
        of_move_(steps_.size(), -1),
        kernel_steps_(graph.size(), -1) {
    for (int step = 0; step < steps_.size(); ++step) {
      if (steps_[step].kind == Step::Kind::kKernel) kernel_steps_[trace_.steps[step]] = step;
    }
  }

  std::vector<ExplainedNode> run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (trace_.tensors[id].layout && graph_[id].as<op::Constant>() == nullptr) tensor(id);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const NodeId concat = trace_.tensors[id].concat;
      if (concat >= 0) nodes_[of_tensor_[id]].concat = of_tensor_[concat];
    }
    for (int port = 0; port < graph_.outputs.size(); ++port) {
      const TensorType& type = graph_[graph_.outputs[port].node].type.typical();
      ExplainedNode output{"output", graph_.outputs[port].name, type, to_string(plain_layout(type.rank()))};
      if (trace_.outputs[port].tensor >= 0) output.inputs = {source(trace_.outputs[port])};
      add(std::move(output));
    }
    return std::move(nodes_);
  }

 private:
  int add(ExplainedNode node) {
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  int tensor(NodeId id) {
    if (of_tensor_[id] >= 0) return of_tensor_[id];
    const Node& node = graph_[id];
    const TensorTrace& trace = trace_.tensors[id];
    ExplainedNode result{.kind = is_kernel(node) ? "kernel" : name_of(node.op),
                         .name = node.name,
                         .type = open_type(node.type),
                         .layout = to_string(trace.layout.value_or(Layout())),
                         .step = kernel_steps_[id]};
    for (const Source& from : trace.sources) {
      const int input = source(from);
      if (std::ranges::count(result.inputs, input) == 0) result.inputs.push_back(input);
    }
    return of_tensor_[id] = add(std::move(result));
  }

  int source(const Source& from) {
    const int home = tensor(from.tensor);
    if (from.move < 0) return home;
    if (of_move_[from.move] >= 0) return of_move_[from.move];
    const Step& step = steps_[from.move];
    return of_move_[from.move] = add({.kind = step.kind == Step::Kind::kCopy ? "copy" : "transform",
                                      .name = graph_[from.tensor].name,
                                      .type = step.workload.type(),
                                      .layout = to_string(step.workload.layout),
                                      .inputs = {home},
                                      .step = from.move});
  }

  const Graph& graph_;
  const std::vector<Step>& steps_;
  const PlanTrace& trace_;
  std::vector<int> of_tensor_;
  std::vector<int> of_move_;
  std::vector<int> kernel_steps_;
  std::vector<ExplainedNode> nodes_;
};

}  // namespace

std::vector<ExplainedNode> nodes_of(const Graph& graph, const TracedPlan& traced) {
  return NodeLister(graph, traced).run();
}

}  // namespace graph_tune
