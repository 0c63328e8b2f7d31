#include "graph/passes/views.h"

namespace graph_tune::passes {

bool is_channel_concat(const Graph& graph, const Node& node) {
  return node.as<op::Concat>() && node.as<op::Concat>()->axis == 1 &&
         std::ranges::all_of(node.inputs,
                             [&](NodeId field) { return graph[field].type.shape[1].is_fixed(); });
}

bool is_broadcast(const Node& node) {
  const auto* slice = node.as<op::Slice>();
  for (int axis = 0; slice != nullptr && axis < node.type.rank(); ++axis) {
    if (slice->steps[axis] == 0 && node.type.shape[axis] != 1) return true;
  }
  return false;
}

Extents permuted(const Extents& values, const std::vector<int>& permutation) {
  Extents result(values.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = values[permutation[i]];
  return result;
}

std::vector<int> inverse_of(const std::vector<int>& permutation) {
  std::vector<int> inverse(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

bool has_same_matrices(const Extents& a, const Extents& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

NodeId add_transpose(Rewriter& graph, NodeId input, const std::vector<int>& permutation) {
  return graph.add_view(op::Transpose{permutation}, input, permuted(graph.shape(input), permutation));
}

std::optional<Extents> shape_before_reshape(const Extents& operand, const Extents& before,
                                            const Extents& after) {
  Extents result(before.size(), 1);
  size_t b = 0;
  for (size_t a = 0; a < after.size();) {
    const size_t first = b;
    Extent elements = after[a];
    Extent varying = operand[a++];
    for (Extent covered = 1; covered != elements;) {
      const bool is_short = covered.is_fixed() && elements.is_fixed() ? covered.fixed() < elements.fixed()
                                                                      : elements % covered == 0;
      if (is_short ? b == before.size() : a == after.size()) return std::nullopt;
      if (is_short) {
        covered *= before[b++];
      } else {
        elements *= after[a];
        varying *= operand[a++];
      }
    }
    if (varying != 1 && varying != elements) return std::nullopt;
    for (size_t axis = first; varying != 1 && axis < b; ++axis) result[axis] = before[axis];
  }
  return result;
}

ViewChain private_views(const Rewriter& graph, NodeId input) {
  constexpr size_t kLongest = 6;
  ViewChain chain{input};
  while (chain.views.size() < kLongest && graph.has_one_use(chain.source) &&
         (graph[chain.source].as<op::Reshape>() || graph[chain.source].as<op::Transpose>())) {
    chain.views.push_back(chain.source);
    chain.source = graph[chain.source].inputs[0];
  }
  return chain;
}

NodeId replay(Rewriter& graph, const ViewChain& chain, NodeId source) {
  for (size_t i = chain.views.size(); i-- > 0;) {
    source = graph.add_view(graph[chain.views[i]].op, source, graph.shape(chain.views[i]));
  }
  return source;
}

}  // namespace graph_tune::passes
