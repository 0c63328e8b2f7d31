#include "graph/graph.h"

#include <boost/graph/adjacency_list.hpp>
#include <stdexcept>

namespace graph_tune {

// An edge runs from a value to its reader. The nodes lie beside the vertices because Boost copies vertex
// properties, rather than moving them, as a graph grows.
struct Graph::Storage {
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS> edges;
  std::vector<Node> nodes;
};

Graph::Graph() : storage_(std::make_unique<Storage>()) {}
Graph::Graph(const Graph& other)
    : inputs(other.inputs), outputs(other.outputs), storage_(std::make_unique<Storage>()) {
  for (const Node& node : other.storage_->nodes) add(node);
}
Graph::Graph(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph& Graph::operator=(Graph other) noexcept {
  inputs.swap(other.inputs);
  outputs.swap(other.outputs);
  storage_.swap(other.storage_);
  return *this;
}

NodeId Graph::add(Node node) {
  for (const NodeId input : node.inputs) {
    if (input < 0 || input >= size()) throw std::logic_error("a node must be added after its inputs");
  }
  const auto vertex = boost::add_vertex(storage_->edges);
  for (const NodeId input : node.inputs) boost::add_edge(input, vertex, storage_->edges);
  storage_->nodes.push_back(std::move(node));
  return static_cast<NodeId>(vertex);
}

int Graph::size() const { return static_cast<int>(storage_->nodes.size()); }

const Node& Graph::operator[](NodeId id) const { return storage_->nodes[id]; }

std::vector<NodeId> Graph::readers(NodeId id) const {
  const auto [first, last] = boost::adjacent_vertices(id, storage_->edges);
  return {first, last};
}

NodeNames::NodeNames(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) ids_.emplace(graph[id].name, id);
}

NodeId NodeNames::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found != ids_.end() ? found->second : -1;
}

}  // namespace graph_tune
