// A few nodes of a graph as a graph of their own.
#pragma once

#include <span>

#include "graph/graph.h"

namespace graph_tune {

// `nodes` ascend, and the last gives the output. Whatever else they read is copied if it is constant, and
// otherwise becomes an input, in the order in which they read it. All keep their names.
Graph excerpt(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace graph_tune
