// A network cut into segments that are compiled one by one. So every tensor between them can be looked at,
// and the network can be run on from a layer that was computed in another way.
#pragma once

#include <span>
#include <vector>

#include "driver/precision/samples.h"
#include "driver/precision/workshop.h"

namespace graph_tune {

class Segments {
 public:
  using Values = std::vector<Tensor>;  // by node

  // Each of `layers` is a segment of its own.
  Segments(const Graph& graph, std::span<const NodeId> layers, const Workshop& workshop);

  // Has every layer's inputs and result.
  Values run(const Tensors& inputs);
  Tensors outputs_of(const Values& values) const;

  const Graph& graph_of(NodeId layer) const { return segments_[segment_of_[layer]].graph; }
  // The result of `variant`, which was compiled from a form of graph_of(layer).
  Tensor run_layer(NodeId layer, Executable& variant, const Values& values) const;
  // The outputs if the layer's result were `result`.
  Tensors run_from(NodeId layer, const Tensor& result, Values values);

 private:
  struct Segment {
    Graph graph;
    std::vector<NodeId> inputs;  // of the whole graph
    std::vector<NodeId> outputs;
  };

  void add_segment(NodeId first, NodeId end);
  void run_segment(size_t number, Values& values);

  const Graph& graph_;
  std::vector<NodeId> last_use_;
  std::vector<int> segment_of_;
  std::vector<Segment> segments_;
  std::vector<Executable> executables_;
};

}  // namespace graph_tune
