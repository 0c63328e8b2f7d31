#include <algorithm>
#include <map>

#include "graph/passes/all.h"
#include "graph/passes/formula.h"
#include "graph/passes/rewriter.h"
#include "graph/symbols.h"

namespace graph_tune::passes {
namespace {

// Maps that become one. Only the first member, the root, is read from outside.
struct Group {
  std::vector<NodeId> members;  // descending
  std::vector<NodeId> inputs;
  size_t terms = 0;  // that are no inputs
  Extents domain;
  std::vector<int> axes;
  bool has_position = false;
};

Extents reduced(Extents shape, const std::vector<int>& axes) {
  for (const int axis : axes) shape[axis] = 1;
  return shape;
}

Group group_of_one(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const op::Map& map = *node.as<op::Map>();
  return {.members = {id},
          .inputs = node.inputs,
          .terms = map.expr.terms.size() - std::ranges::count(map.expr.terms, Fn::kInput, &Term::fn),
          .domain = broadcast_with(node.type.shape, graph, node.inputs),
          .axes = has_reduction(map.expr) ? map.axes : std::vector<int>(),
          .has_position = has_position(map.expr)};
}

// Whether the group evaluates the producer exactly as often as the producer itself does.
bool shapes_agree(const Group& group, const Group& producer) {
  if (producer.axes.empty()) {
    // What is the same all along the reduced axes is evaluated once for them.
    return producer.domain == group.domain || producer.domain == reduced(group.domain, group.axes);
  }
  if (!group.axes.empty()) return producer.axes == group.axes && producer.domain == group.domain;
  return producer.domain == group.domain || reduced(producer.domain, producer.axes) == group.domain;
}

bool try_to_join(Group& group, const Group& producer) {
  if (!shapes_agree(group, producer)) return false;
  // Positions could be all that spans the domain, which a reduction would then lose.
  if ((group.has_position || producer.has_position) && !(group.axes.empty() && producer.axes.empty()))
    return false;
  std::vector<NodeId> inputs = group.inputs;
  std::erase(inputs, producer.members[0]);
  for (const NodeId input : producer.inputs) {
    if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
  }
  if (inputs.size() > kMostInputs || group.terms + producer.terms + inputs.size() > kMostTerms) return false;
  group.members.push_back(producer.members[0]);
  group.inputs = std::move(inputs);
  group.terms += producer.terms;
  group.has_position = group.has_position || producer.has_position;
  if (!producer.axes.empty()) {
    group.axes = producer.axes;
    group.domain = producer.domain;
  }
  return true;
}

// Walks from the outputs back. A Map joins a group that holds all its readers, so diamonds fuse whole and
// nothing is computed twice. Returns the groups by their roots.
std::map<NodeId, Group> find_groups(const Graph& graph, bool with_reductions) {
  constexpr NodeId kUnread = -1;
  constexpr NodeId kShared = -2;
  std::vector<NodeId> readers_root(graph.size(), kUnread);
  for (const Port& output : graph.outputs) readers_root[output.node] = kShared;
  const std::vector<int> regions = regions_of(graph);
  std::map<NodeId, Group> groups;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (readers_root[id] == kUnread && !has_effect(graph[id].op)) continue;
    NodeId root = kShared;
    const auto* map = graph[id].as<op::Map>();
    if (map != nullptr && (with_reductions || !has_reduction(map->expr))) {
      Group alone = group_of_one(graph, id);
      root = readers_root[id];
      if (root == kShared || regions[root] != regions[id] || !try_to_join(groups.at(root), alone)) {
        root = id;
        groups.emplace(id, std::move(alone));
      }
    }
    for (const NodeId input : graph[id].inputs) {
      readers_root[input] = readers_root[input] == kUnread || readers_root[input] == root ? root : kShared;
    }
  }
  return groups;
}

Formula formula_of(const Group& group, const Graph& source, const Rewriter& graph) {
  Composer composer;
  std::map<NodeId, int> terms;
  for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
    std::vector<int> arguments;
    for (const NodeId input : source[*member].inputs) {
      arguments.push_back(terms.contains(input)
                              ? terms[input]
                              : composer.operand(graph.translated(input), source[input].type.dtype));
    }
    terms[*member] = composer.expand(source[*member].as<op::Map>()->expr, arguments);
  }
  return composer.finish(terms[group.members[0]]);
}

bool fuse_maps(Graph& source, bool with_reductions, const Chosen& roots = {}) {
  const std::map<NodeId, Group> groups = find_groups(source, with_reductions);
  return rewrite(source, [&](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    const auto found = groups.find(graph.source_id());
    if (found == groups.end() || found->second.members.size() == 1 || (roots && !roots(node)))
      return std::nullopt;
    const Group& group = found->second;
    const Formula formula = formula_of(group, source, graph);
    if (broadcast_with(node.type.shape, graph.built(), formula.inputs) != group.domain) return std::nullopt;
    return graph.add(op::Map{formula.expr, group.axes}, formula.inputs, node.type);
  });
}

}  // namespace

bool fuse_elementwise(Graph& graph) { return fuse_maps(graph, false); }
bool fuse_reductions(Graph& graph) { return fuse_maps(graph, true); }
bool fuse_maps_into(Graph& graph, const Chosen& maps) { return fuse_maps(graph, true, maps); }

}  // namespace graph_tune::passes
