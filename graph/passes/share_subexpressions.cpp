#include <boost/container_hash/hash.hpp>
#include <unordered_map>

#include "graph/op_words.h"
#include "graph/passes/all.h"
#include "graph/passes/rewriter.h"
#include "graph/symbols.h"

namespace graph_tune::passes {

bool share_subexpressions(Graph& source) {
  using Key = std::vector<int64_t>;
  std::unordered_map<Key, NodeId, boost::hash<Key>> seen;
  const std::vector<int> regions = regions_of(source);
  return rewrite(source, [&](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    if (node.as<op::Constant>() || node.as<op::Input>() || node.as<op::Load>() || has_effect(node.op))
      return std::nullopt;
    Key key = to_words(node.op);
    key.push_back(std::ssize(node.inputs));
    key.insert(key.end(), node.inputs.begin(), node.inputs.end());
    for (const Extent& extent : node.type.shape) key.push_back(static_cast<int64_t>(extent.fingerprint()));
    // The value of a region that has ended is not at hand, and one of an outer region would keep its readers
    // apart.
    key.insert(key.end(), {static_cast<int64_t>(node.type.dtype), regions[graph.source_id()]});
    // A node that is kept gets the next id.
    const auto [entry, is_new] = seen.try_emplace(std::move(key), graph.built().size());
    return is_new ? std::nullopt : std::optional(entry->second);
  });
}

}  // namespace graph_tune::passes
