// Runs a network node by node, each compiled by itself, along whatever branches and loops a request takes. So
// every tensor can be looked at, and one layer can be computed in another way.
#pragma once

#include <span>
#include <vector>

#include "compiler/executable.h"
#include "driver/calibration/samples.h"
#include "graph_tuner/config/config.h"
#include "kernel_tuner/space.h"

namespace graph_tune {

class Stepper {
 public:
  // One run of one node.
  struct Visit {
    Tensors inputs;
    SymbolValues symbols;  // those that the node depends on
    Tensor result;
  };
  using Trace = std::vector<std::vector<Visit>>;  // by node
  using Watch = std::function<void(NodeId, const Visit&)>;

  // Where this machine cannot run the target's code, its own stands in, which rounds alike.
  Stepper(const Graph& graph, const TuneOptions& options);

  const Graph& graph() const { return graph_; }
  // Any graph, for this machine. Without a config it is selected by estimate.
  Executable compile(const Graph& graph, const std::optional<Config>& config = {}) const;
  void forget_kernels() { executables_.clear(); }

  // Gives the outputs, and shows each visit to `watch`.
  Tensors run(const Tensors& inputs, const Watch& watch) { return step(inputs, {}, watch, graph_.size()); }
  // Shows the same visits, but computes no more values once all extents, branches and loops are decided.
  void follow(const Tensors& inputs, const Watch& watch);
  Trace trace(const Tensors& inputs);
  // The outputs if `variant` computes the layer. What that does not change is taken from the trace.
  Tensors run_with(const Tensors& inputs, const Trace& trace, NodeId layer, Executable& variant);

  // The node alone. Behind its operands, it has an empty input for each symbol, whose shape gives the value.
  Graph graph_of(NodeId id) const;
  // `variant` was compiled from a form of graph_of(id).
  Tensor run_alone(NodeId id, Executable& variant, const Visit& visit) const;

 private:
  // `replace` may give a visit's result, which is then not computed. Neither are the nodes from `end` on.
  using Replace = std::function<std::optional<Tensor>(NodeId, const Visit&)>;
  Tensors step(const Tensors& inputs, const Replace& replace, const Watch& watch, NodeId end);
  bool is_worth_compiling(NodeId id, const Visit& visit, const TensorType& type) const;

  const Graph& graph_;
  SpaceOptions space_;
  std::shared_ptr<runtime::ThreadPool> pool_;
  std::vector<std::map<int, const Symbol*>> symbols_;  // by node
  std::map<NodeId, Executable> executables_;
};

}  // namespace graph_tune
