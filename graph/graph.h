// The operator graph. A node gives one value: a tensor, or a tuple for Split and Tuple. Nodes are only ever
// appended, after their inputs, so ascending ids are a topological order; a pass builds a new graph.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/ops.h"

namespace graph_tune {

using NodeId = int;

struct Node {
  Op op;
  std::vector<NodeId> inputs;
  ValueType type;           // unused for a tuple or a Control
  std::string name;         // of the value: the model's tensor name where it has one
  std::string_view origin;  // before the passes: the model's operator that it is a part of

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
};

// A model's input or output.
struct Port {
  std::string name;
  NodeId node = 0;
};

class Graph {
 public:
  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph();

  NodeId add(Node node);
  int size() const;
  // Valid until the next add().
  const Node& operator[](NodeId id) const;
  // The nodes that read `id`, once for each input that names it. Outputs are not among them.
  std::vector<NodeId> readers(NodeId id) const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;

 private:
  struct Storage;
  std::unique_ptr<Storage> storage_;
};

// Finds a graph's nodes by their names. The graph must not change meanwhile.
class NodeNames {
 public:
  explicit NodeNames(const Graph& graph);
  // -1 if there is none.
  NodeId find(std::string_view name) const;

 private:
  std::unordered_map<std::string_view, NodeId> ids_;
};

}  // namespace graph_tune
