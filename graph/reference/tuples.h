// What a node holds while a graph is evaluated, and the primitives that make tuples or take them apart.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace graph_tune::reference {

// A tensor, or a tuple.
struct Value {
  Tensor tensor;
  std::vector<Value> fields;
};

// The value of a Split, a Tuple or a Project, and nothing for another node. `values` are by node.
std::optional<Value> evaluate_tuple(const Node& node, std::span<const Value> values);

}  // namespace graph_tune::reference
