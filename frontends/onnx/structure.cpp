// Checks how a model's nodes hang together, before any weight is read or any node is lowered.
#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/topological_sort.hpp>
#include <unordered_map>

#include "frontends/errors.h"
#include "frontends/onnx/model.h"

namespace graph_tune::onnx_import {
namespace {

// A name that a graph reads but does not define, and who reads it.
struct FreeName {
  std::string name;
  std::string reader;
};

constexpr int kNoNode = -1;  // the producer of an input or initializer

std::unordered_map<std::string_view, int> find_producers(const GraphDef& graph) {
  std::unordered_map<std::string_view, int> producers;
  const auto define = [&](const std::string& name, int node) {
    if (!producers.emplace(name, node).second) reject("the tensor \"{}\" is defined twice", name);
  };
  for (const PortDef& input : graph.inputs) {
    if (input.name.empty()) reject("an input has no name");
    define(input.name, kNoNode);
  }
  for (const Initializer& initializer : graph.initializers) define(initializer.name, kNoNode);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const std::string& name : graph.nodes[node].outputs) {
      if (!name.empty()) define(name, node);
    }
  }
  return producers;
}

// Boost's sort, which writes a node after those that it has edges to, but naming a node of a cycle.
struct Sorter : boost::topo_sort_visitor<std::back_insert_iterator<std::vector<int>>> {
  const GraphDef* graph;

  void back_edge(auto edge, const auto& edges) const {
    reject("the graph has a cycle through the {}", describe(graph->nodes[boost::target(edge, edges)]));
  }
};

// Nodes that are in order stay so. The order of the others decides their names, which configs store.
std::vector<int> running_order(const GraphDef& graph, const std::vector<std::vector<int>>& needs) {
  boost::adjacency_list<> edges(needs.size());
  for (size_t node = 0; node < needs.size(); ++node) {
    for (auto need = needs[node].rbegin(); need != needs[node].rend(); ++need)
      boost::add_edge(node, *need, edges);
  }
  std::vector<int> order;
  boost::depth_first_search(edges, boost::visitor(Sorter{{std::back_inserter(order)}, &graph}));
  return order;
}

// A node depends on its inputs and on the names that its subgraphs take from outside.
std::vector<FreeName> sort_nodes(GraphDef& graph) {
  const auto producers = find_producers(graph);
  std::vector<FreeName> free_names;
  std::vector<std::vector<int>> needs(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const NodeDef& node = graph.nodes[index];
    const auto depend_on = [&](const std::string& name) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        free_names.push_back({name, "the " + describe(node) + " reads"});
      } else if (producer->second != kNoNode) {
        needs[index].push_back(producer->second);
      }
    };
    for (const std::string& name : node.inputs) {
      if (!name.empty()) depend_on(name);
    }
    for (const Attribute& attribute : node.attributes) {
      if (GraphDef* inner = subgraph(attribute)) {
        for (const FreeName& outer : sort_nodes(*inner)) depend_on(outer.name);
      }
    }
  }
  for (const PortDef& output : graph.outputs) {
    if (!producers.contains(output.name)) free_names.push_back({output.name, "the graph's outputs include"});
  }

  std::vector<NodeDef> sorted;
  sorted.reserve(graph.nodes.size());
  for (const int index : running_order(graph, needs)) sorted.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(sorted);
  return free_names;
}

void sort_outermost(GraphDef& graph) {
  const std::vector<FreeName> dangling = sort_nodes(graph);
  if (!dangling.empty()) {
    reject("{} the dangling name \"{}\", which no node, input or initializer defines", dangling[0].reader,
           dangling[0].name);
  }
}

// Sizes a graph as if every call were expanded, without expanding any: a few small functions that call each
// other twice stand for billions of nodes.
class Census {
 public:
  struct Size {
    int64_t nodes = 0;
    int depth = 0;
  };

  explicit Census(const ModelDef& model) : model_(model) {}

  Size measure(const GraphDef& graph, int depth) {
    const auto known = sizes_.find(&graph);
    if (depth + (known != sizes_.end() ? known->second.depth : 0) > kMaxNesting) {
      reject("functions and branches are nested past the limit of {}, or a function calls itself",
             kMaxNesting);
    }
    if (known != sizes_.end()) return known->second;
    Size size{std::ssize(graph.nodes), 0};
    const auto include = [&](const GraphDef& inner) {
      const Size part = measure(inner, depth + 1);
      size = {size.nodes + part.nodes, std::max(size.depth, part.depth + 1)};
      if (size.nodes > kMaxNodes) reject("the model has more nodes than the limit of {}", kMaxNodes);
    };
    for (const NodeDef& node : graph.nodes) {
      const auto function = model_.functions.find(full_name(node));
      if (function != model_.functions.end()) include(function->second.body);
      for (const Attribute& attribute : node.attributes) {
        if (const GraphDef* inner = subgraph(attribute)) include(*inner);
      }
    }
    return sizes_[&graph] = size;
  }

 private:
  const ModelDef& model_;
  std::unordered_map<const GraphDef*, Size> sizes_;
};

}  // namespace

void check_structure(ModelDef& model) {
  if (model.graph.outputs.empty()) reject("the graph has no outputs");
  sort_outermost(model.graph);
  for (auto& [name, function] : model.functions) sort_outermost(function.body);
  Census(model).measure(model.graph, 0);
}

}  // namespace graph_tune::onnx_import
