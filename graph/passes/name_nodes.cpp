#include <unordered_map>

#include "graph/passes/all.h"
#include "graph/passes/rewriter.h"

namespace graph_tune::passes {
namespace {

class Names {
 public:
  bool claim(const std::string& name) { return !name.empty() && suffixes_.try_emplace(name, 1).second; }

  std::string claim_like(const std::string& stem) {
    std::string name = stem;
    while (!claim(name)) name = stem + "." + std::to_string(++suffixes_[stem]);
    return name;
  }

 private:
  std::unordered_map<std::string, int> suffixes_;  // each name taken, and the last number put after it
};

// Where nodes share a name, the last has the value that the model means by it. The others are named after it
// or, having no name, after a reader.
std::vector<std::string> unique_names(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<std::string> unique(graph.size());
  Names names;
  for (const Port& input : graph.inputs)
    unique[input.node] = names.claim_like(input.name.empty() ? "input" : input.name);
  for (const bool constants : {false, true}) {
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      const bool due =
          uses[id] > 0 && unique[id].empty() && constants == (graph[id].as<op::Constant>() != nullptr);
      if (due && names.claim(graph[id].name)) unique[id] = graph[id].name;
    }
  }
  std::vector<const std::string*> stems(graph.size());
  for (const Port& output : graph.outputs) stems[output.node] = &output.name;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (uses[id] == 0 || graph[id].as<op::Control>() != nullptr) continue;
    if (!graph[id].name.empty()) stems[id] = &graph[id].name;
    for (const NodeId input : graph[id].inputs) stems[input] = stems[id];
    if (unique[id].empty()) unique[id] = names.claim_like(*stems[id] + "/" + name_of(graph[id].op));
  }
  return unique;
}

}  // namespace

bool name_nodes(Graph& source) {
  const std::vector<std::string> names = unique_names(source);
  return rewrite(source, [&](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    const std::string& name = names[graph.source_id()];
    if (name == node.name) return std::nullopt;
    return graph.add({node.op, node.inputs, node.type, name, node.origin});
  });
}

}  // namespace graph_tune::passes
