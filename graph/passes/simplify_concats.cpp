#include <algorithm>
#include <map>

#include "graph/passes/all.h"
#include "graph/passes/rewriter.h"
#include "graph/symbols.h"

namespace graph_tune::passes {
namespace {

// Whether `second` is the Slice that continues the Slice `first` along `axis`.
bool continues(const Node& first, const Node& second, int axis) {
  const auto* a = first.as<op::Slice>();
  const auto* b = second.as<op::Slice>();
  if (a == nullptr || b == nullptr || first.inputs != second.inputs || a->steps != b->steps) return false;
  Extents next = a->starts;
  next[axis] += first.type.shape[axis] * a->steps[axis];
  return next == b->starts;
}

std::vector<NodeId> joined_fields(Rewriter& graph, const Node& node, int axis) {
  std::vector<NodeId> fields;
  for (const NodeId field : node.inputs) {
    if (graph.shape(field)[axis] == 0) continue;
    if (fields.empty() || !continues(graph[fields.back()], graph[field], axis)) {
      fields.push_back(field);
      continue;
    }
    Extents shape = graph.shape(fields.back());
    shape[axis] += graph.shape(field)[axis];
    fields.back() = graph.add_view(graph[fields.back()].op, graph[field].inputs[0], shape);
  }
  return fields;
}

// The field lists of the Concats so far, as a trie.
class Prefixes {
 public:
  // Notes that `fields` along `axis` are about to become the node `id`, and returns them with their longest
  // known prefix replaced by its Concat.
  std::vector<NodeId> nest(int axis, const std::vector<NodeId>& fields, NodeId id) {
    Entry* entry = &child(-1, axis);
    NodeId prefix = fields[0];
    size_t length = 1;
    for (size_t i = 0; i < fields.size(); ++i) {
      entry = &child(entry->number, fields[i]);
      if (entry->concat < 0 || i + 1 == fields.size()) continue;
      prefix = entry->concat;
      length = i + 1;
    }
    entry->concat = id;
    std::vector<NodeId> nested = {prefix};
    nested.insert(nested.end(), fields.begin() + static_cast<ptrdiff_t>(length), fields.end());
    return nested;
  }

 private:
  struct Entry {
    int number = 0;
    NodeId concat = -1;
  };

  Entry& child(int parent, int label) {
    return entries_.try_emplace({parent, label}, Entry{static_cast<int>(entries_.size())}).first->second;
  }

  std::map<std::pair<int, int>, Entry> entries_;
};

std::optional<NodeId> simplify_concat(Rewriter& graph, const Node& node, Prefixes& prefixes) {
  const int axis = node.as<op::Concat>()->axis;
  std::vector<NodeId> fields = joined_fields(graph, node, axis);
  if (fields.size() == 1) return fields[0];
  fields = prefixes.nest(axis, fields, graph.built().size());
  if (fields == node.inputs) return std::nullopt;
  return graph.add(node.op, fields, node.type);
}

// If the slice lies within one field of the Concat `source`, makes it a slice of that field.
bool enter_field(const Rewriter& graph, NodeId& source, op::Slice& slice, const Extents& shape) {
  const auto* concat = graph[source].as<op::Concat>();
  if (concat == nullptr) return false;
  const Extent first = slice.starts[concat->axis];
  const Extent last = first + (shape[concat->axis] - 1) * slice.steps[concat->axis];
  Extent begin;
  for (const NodeId field : graph[source].inputs) {
    const Extent end = begin + graph.shape(field)[concat->axis];
    if ((min(first, last) >= begin).always() && (max(first, last) < end).always()) {
      slice.starts[concat->axis] += -begin;
      source = field;
      return true;
    }
    begin = end;
  }
  return false;
}

std::optional<NodeId> slice_of_field(Rewriter& graph, const Node& node) {
  constexpr int kDeepest = 64;
  op::Slice slice = *node.as<op::Slice>();
  NodeId source = node.inputs[0];
  int depth = 0;
  while (depth < kDeepest && enter_field(graph, source, slice, node.type.shape)) ++depth;
  return depth == 0 ? std::nullopt : std::optional(graph.add_view(slice, source, node.type.shape));
}

}  // namespace

bool simplify_concats(Graph& source) {
  const std::vector<int> regions = regions_of(source);
  std::map<int, Prefixes> prefixes;  // by region
  return rewrite(source, [&](Rewriter& graph, const Node& node) -> std::optional<NodeId> {
    if (node.type.is_empty()) return std::nullopt;
    if (node.as<op::Concat>()) return simplify_concat(graph, node, prefixes[regions[graph.source_id()]]);
    return node.as<op::Slice>() ? slice_of_field(graph, node) : std::nullopt;
  });
}

}  // namespace graph_tune::passes
