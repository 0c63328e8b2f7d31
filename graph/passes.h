// The passes between import and planning.
#pragma once

#include "graph/graph.h"

namespace graph_tune {

// Whether some node quantises or dequantises.
bool is_quantised(const Graph& graph);

// Runs every pass. The result has the same inputs and outputs, no Split, Tuple or Project, no dead node
// but unused inputs, no node whose inputs are all constant (but a broadcasting Slice), no empty tensor
// except as a Constant or an Input, and a name of its own for every node. The weights' values can change its
// expressions and exact marks; docs/passes.md says where.
Graph optimise(Graph graph);

}  // namespace graph_tune
