// The outputs of one run, in memory that its host gives. A host may give an input's own memory, as for a
// state that it updates in place. Kernels write results before they have read all of their operands, so such
// an output is computed elsewhere, and copied when the run has succeeded.
#pragma once

#include "graph_tune/dynamic_network.h"

namespace graph_tune {

class HostOutputs {
 public:
  HostOutputs(const Host& host, const NamedTensors& inputs) : host_(host), inputs_(inputs) {}

  // Where the run is to write this output.
  Tensor allocate(size_t output, TensorType type);
  // Moves the results that were computed elsewhere to the host's memory.
  void deliver(std::vector<Tensor>& results);

 private:
  const Host& host_;
  const NamedTensors& inputs_;
  std::map<size_t, Tensor> postponed_;
};

}  // namespace graph_tune
