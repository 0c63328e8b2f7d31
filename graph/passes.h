// The passes between import and planning.
#pragma once

#include <string>

#include "graph/graph.h"

namespace graph_tune {

// Whether some node quantises or dequantises.
bool is_quantised(const Graph& graph);

// Runs every pass. The result has the same inputs and outputs, no Split, Tuple or Project, no dead node
// but unused inputs, no node whose inputs are all constant (but a broadcasting Slice, and the mask of an
// Attention), no empty tensor except as a Constant or an Input, and a name of its own for every node. The
// weights' values can change its expressions and exact marks. With `padding`, the result is that of
// with_zeros_at_padding().
Graph optimise(Graph graph, const std::string& padding = {});

// Evaluates each node of an imported graph whose inputs are all constant, which import does not do for large
// masks.
Graph with_masks_evaluated(Graph graph);

// Makes each output of the shape [batch, length, ...] 0 wherever this input, of the shape [batch, length], is
// 0. A graph without the input stays as it is. Throws InputError if it has another rank.
Graph with_zeros_at_padding(Graph graph, const std::string& input);

}  // namespace graph_tune
