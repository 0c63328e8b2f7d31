// Finds the nodes of a graph that a config speaks of, and checks that it was made for that graph.
#pragma once

#include <vector>

#include "graph_tuner/config/config.h"
#include "plan/tensor_uses.h"

namespace graph_tune {

struct MatchedNode {
  const NodeConfig* config = nullptr;  // never null; an empty entry where the config has none
  NodeWorkload kernel;                 // of a kernel that is not absorbed
  bool absorbed = false;               // a later node's chain computes it
  NodeId concat = -1;                  // the reader that it would like to lie in
};

// Throws InputError unless the graph has the config's inputs.
void check_inputs(const Graph& graph, const Config& config);

// One entry for each node, pointing into `config`. Every kernel and concat that runs has a layout, and every
// layout has its tensor's rank. Throws InputError.
std::vector<MatchedNode> match_config(const Graph& graph, const std::vector<TensorUse>& uses,
                                      const Config& config);

}  // namespace graph_tune
