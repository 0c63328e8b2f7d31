// The frame of every pass: it copies a graph's live nodes in order, and lets a rule replace each.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace graph_tune::passes {

// The graph that a pass is building. Ids are those of the new graph, unless called "source".
class Rewriter {
 public:
  // `node` is the source node with its inputs translated. A rule returns the node that stands for it, or
  // nothing to keep it. What a rule leaves unread, the next pass drops.
  using Rule = std::function<std::optional<NodeId>(Rewriter& graph, const Node& node)>;

  // Valid until the next add().
  const Node& operator[](NodeId id) const { return target_[id]; }
  const Graph& built() const { return target_; }
  const Extents& shape(NodeId id) const { return target_[id].type.shape; }
  // Null unless the node is a Constant.
  const Tensor* constant(NodeId id) const;
  // Whether one input of one node is all that needs the value. It may wrongly say no, until the next pass.
  bool has_one_use(NodeId id) const { return uses_[id] == 1; }

  NodeId source_id() const { return source_id_; }
  NodeId translated(NodeId source) const { return translated_[source]; }

  NodeId add(Node node);
  // These name the new node after the one that is being replaced.
  NodeId add(Op op, std::vector<NodeId> inputs, ValueType type);
  NodeId add_constant(Tensor value);
  NodeId add_view(Op view, NodeId input, Extents shape);

 private:
  friend bool rewrite(Graph& graph, const Rule& rule);

  Graph target_;
  std::vector<int> uses_;
  std::vector<NodeId> translated_;
  NodeId source_id_ = 0;
  const std::string* source_name_ = nullptr;
};

// Returns whether the rule replaced any node.
bool rewrite(Graph& graph, const Rewriter::Rule& rule);

// For each node, how many outputs, and inputs of live nodes, name it. Dead nodes have 0. A use in another
// region counts twice, so that no work is moved there.
std::vector<int> count_uses(const Graph& graph);

}  // namespace graph_tune::passes
