// What a graph asks of each of its tensors, whatever the config.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "plan/layout_rules.h"
#include "plan/workload.h"

namespace graph_tune {

// The tensor, dense in `layout`, is the bytes of an output. Reshapes and Transposes on the way there are
// walked back through, so that a producer can write the caller's buffer itself.
struct Delivery {
  int port = 0;
  Layout layout;
};

struct TensorUse {
  std::vector<NodeId> readers;  // live, distinct and ascending
  std::vector<Delivery> deliveries;
  bool unpadded = false;  // a kernel needs it, or a view of it, without gaps

  bool is_stored = false;  // the node is a Store
  int basic_block = 0;     // counts the nodes so far that set symbols or start or end a region

  bool live() const { return is_stored || !readers.empty() || !deliveries.empty(); }
};

std::vector<TensorUse> tensor_uses(const Graph& graph);

// The home of a kernel's or a concat's result outside any concat: the output that has this layout, if there
// is one, or else a buffer of its own.
struct OwnHome {
  Version version;
  int port = -1;
};
OwnHome own_home(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, const Layout& layout);

// Whether the node is computed by a step: neither an input, a constant, a view, a join nor a Control.
bool is_kernel(const Node& node);
// Whether `next` alone reads the kernel's result, and only as its first input, as a chain needs.
bool fuses_into(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, NodeId next);
// Whether the tensor may be written straight into the buffer of this join that reads it.
bool may_lie_in(const Graph& graph, const std::vector<TensorUse>& uses, NodeId id, NodeId join);

// The Stores and Loads that must agree on a layout: the first of each variable, with each of its others.
std::vector<std::pair<NodeId, NodeId>> variable_pairs(const Graph& graph);
// The plain layouts of all ranks agree, as a stack does with its rows.
bool layouts_agree(const Layout& a, const Layout& b);

// Whether the kernel takes nothing but a dense row-major tensor there.
bool needs_dense_input(const Node& node, int input);
bool needs_dense_result(const Node& node);

// The workload of a kernel node or a chain of them, all in plain layouts, and the node of each operand.
struct NodeWorkload {
  Workload workload;
  std::vector<NodeId> operands;
};
NodeWorkload workload_of(const Graph& graph, std::span<const NodeId> chain);

}  // namespace graph_tune
