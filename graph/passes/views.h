// What several passes need to know about views.
#pragma once

#include <vector>

#include "graph/passes/rewriter.h"

namespace graph_tune::passes {

// Whether the node joins channels, and the number of them is fixed in each field.
bool is_channel_concat(const Graph& graph, const Node& node);

// Whether the node is a Slice that repeats elements.
bool is_broadcast(const Node& node);

// Whether both have the same last two extents.
bool has_same_matrices(const Extents& a, const Extents& b);

// Element i is values[permutation[i]].
Extents permuted(const Extents& values, const std::vector<int>& permutation);
std::vector<int> inverse_of(const std::vector<int>& permutation);
NodeId add_transpose(Rewriter& graph, NodeId input, const std::vector<int>& permutation);

// The shape under which `operand`, which broadcasts to `after`, broadcasts to `before`, of which `after` is
// a reshape. There is none if it varies along only a part of the axes that the reshape regroups.
std::optional<Extents> shape_before_reshape(const Extents& operand, const Extents& before,
                                            const Extents& after);

// A value, and the Reshapes and Transposes through which one reader alone sees it.
struct ViewChain {
  NodeId source = 0;
  std::vector<NodeId> views;  // the reader's input comes first
};
ViewChain private_views(const Rewriter& graph, NodeId input);
// The same views of another source.
NodeId replay(Rewriter& graph, const ViewChain& chain, NodeId source);

}  // namespace graph_tune::passes
