#include <algorithm>
#include <map>
#include <numeric>

#include "graph/passes/all.h"
#include "graph/passes/views.h"
#include "graph/reference.h"

namespace graph_tune::passes {
namespace {

// Beyond this many pieces, gathering them costs more than the shuffle.
constexpr size_t kMostPieces = 32;

struct Channel {
  NodeId tensor = 0;
  int64_t index = 0;

  auto operator<=>(const Channel&) const = default;
};
// Where each channel of a tensor really lies.
using ChannelMap = std::vector<Channel>;

// The number of groups if `node` ends a Reshape to [N, groups, C / groups, ...], a swap of those two axes and
// a Reshape back; else 0.
int64_t shuffle_groups(const Graph& graph, const Node& node) {
  if (!node.as<op::Reshape>() || node.type.rank() < 3) return 0;
  const Node& swap = graph[node.inputs[0]];
  const auto* transpose = swap.as<op::Transpose>();
  if (transpose == nullptr || swap.type.rank() < 3) return 0;
  std::vector<int> order = transpose->permutation;
  std::swap(order[1], order[2]);
  const Node& grouped = graph[swap.inputs[0]];
  const Extents& shape = grouped.type.shape;
  const bool matches = std::ranges::is_sorted(order) && grouped.as<op::Reshape>() &&
                       graph[grouped.inputs[0]].type == node.type && shape[0] == node.type.shape[0] &&
                       shape[1] * shape[2] == node.type.shape[1];
  return matches && shape[1].is_fixed() && shape[2].is_fixed() ? shape[1].fixed() : 0;
}

bool is_channel_slice(const Graph& graph, const Node& node) {
  const auto* slice = node.as<op::Slice>();
  for (int axis = 0; slice != nullptr && axis < node.type.rank(); ++axis) {
    const bool whole =
        slice->steps[axis] == 1 && node.type.shape[axis] == graph[node.inputs[0]].type.shape[axis];
    if (axis != 1 && !whole) return false;
  }
  return slice != nullptr && Extents{slice->starts[1], slice->steps[1], node.type.shape[1]}.is_fixed();
}

bool is_dense_conv(const Graph& graph, const Node& node) {
  return node.as<op::Conv>() && node.as<op::Conv>()->groups == 1 && graph[node.inputs[1]].as<op::Constant>();
}

NodeId add_reordered(Rewriter& graph, NodeId constant, int axis, const std::vector<int64_t>& order) {
  Tensor indices({DType::kInt64, {std::ssize(order)}});
  std::ranges::copy(order, indices.values<int64_t>().begin());
  const Tensor inputs[] = {*graph.constant(constant), indices};
  return graph.add_constant(evaluate(op::Gather{axis}, inputs, inputs[0].type()));
}

// Every node is also copied as it is, for the readers that cannot use a channel map.
class ShuffleFolder {
 public:
  explicit ShuffleFolder(const Graph& source) : source_(source), uses_(count_uses(source)) {}

  std::optional<NodeId> visit(Rewriter& graph, const Node& node) {
    if (node.inputs.empty()) return std::nullopt;
    const auto is_mapped = [&](NodeId id) { return maps_.contains(id); };
    const NodeId id = graph.built().size();  // which the node gets if it is kept
    if (const int64_t groups = shuffle_groups(graph.built(), node)) {
      const ChannelMap before = fields_map(graph, graph[graph[node.inputs[0]].inputs[0]].inputs[0]);
      const int64_t per_group = std::ssize(before) / groups;
      for (int64_t c = 0; c < std::ssize(before); ++c)
        maps_[id].push_back(before[c % groups * per_group + c / groups]);
    } else if (is_channel_concat(graph.built(), node) && std::ranges::any_of(node.inputs, is_mapped)) {
      maps_[id] = joined_map(graph, node.inputs);
    } else if (is_mapped(node.inputs[0]) && is_channel_slice(graph.built(), node)) {
      const op::Slice& slice = *node.as<op::Slice>();
      for (int64_t c = 0; c < node.type.shape[1].fixed(); ++c) {
        maps_[id].push_back(maps_[node.inputs[0]][(slice.starts[1] + c * slice.steps[1]).fixed()]);
      }
    } else if (is_mapped(node.inputs[0]) && node.as<op::Conv>()) {
      return fold_into(graph, node);
    }
    return std::nullopt;
  }

 private:
  ChannelMap joined_map(const Rewriter& graph, const std::vector<NodeId>& fields) const {
    ChannelMap map;
    for (const NodeId field : fields) {
      const auto found = maps_.find(field);
      for (int64_t c = 0; c < graph.shape(field)[1].fixed(); ++c) {
        map.push_back(found != maps_.end() ? found->second[c] : Channel{field, c});
      }
    }
    return map;
  }

  ChannelMap fields_map(const Rewriter& graph, NodeId id) const {
    return joined_map(graph,
                      is_channel_concat(graph.built(), graph[id]) ? graph[id].inputs : std::vector{id});
  }

  // The channels in this order, as contiguous pieces of their sources.
  static std::optional<NodeId> add_pieces(Rewriter& graph, const ChannelMap& map,
                                          const std::vector<int64_t>& order, const ValueType& type) {
    std::vector<NodeId> pieces;
    for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
      const Channel first = map[order[begin]];
      Extents shape = type.shape;
      while (end < order.size() &&
             map[order[end]] == Channel{first.tensor, first.index + static_cast<int64_t>(end - begin)})
        ++end;
      shape[1] = static_cast<int64_t>(end - begin);
      op::Slice slice = op::whole_slice(shape.size());
      slice.starts[1] = first.index;
      pieces.push_back(graph.add({slice, {first.tensor}, {type.dtype, shape}}));
      if (pieces.size() > kMostPieces) return std::nullopt;
    }
    return graph.add({op::Concat{1}, pieces, type});
  }

  // Whether the Conv is depthwise with constants that can be reordered, and only dense Convs read it. Any
  // other reader would need it computed a second time, in the first order.
  bool passes_map_on(const Rewriter& graph, const Node& node) const {
    const int64_t groups = node.as<op::Conv>()->groups;
    const auto can_follow = [&](NodeId id) {
      return graph.constant(id) != nullptr || graph.shape(id)[1] == 1;
    };
    const NodeId id = graph.source_id();
    const auto dense_readers = std::ranges::count_if(source_.readers(id), [&](NodeId reader) {
      const std::vector<NodeId>& inputs = source_[reader].inputs;
      return uses_[reader] > 0 && is_dense_conv(source_, source_[reader]) && inputs[0] == id &&
             std::ranges::count(inputs, id) == 1;
    });
    return groups == node.type.shape[1] && groups == graph.shape(node.inputs[0])[1] &&
           graph.constant(node.inputs[1]) != nullptr && dense_readers == uses_[id] &&
           std::all_of(node.inputs.begin() + 2, node.inputs.end(), can_follow);
  }

  std::optional<NodeId> fold_into(Rewriter& graph, const Node& node) {
    const bool dense = is_dense_conv(graph.built(), node);
    if (!dense && !passes_map_on(graph, node)) return std::nullopt;
    const ChannelMap& map = maps_[node.inputs[0]];
    std::vector<int64_t> order(map.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return map[a] < map[b]; });
    const std::optional<NodeId> data = add_pieces(graph, map, order, ValueType(graph[node.inputs[0]].type));
    if (!data) return std::nullopt;

    Node folded = node;
    folded.inputs[0] = *data;
    folded.inputs[1] = add_reordered(graph, node.inputs[1], dense ? 1 : 0, order);
    if (dense) return graph.add(std::move(folded));
    for (size_t i = 2; i < node.inputs.size(); ++i) {
      if (graph.shape(node.inputs[i])[1] != 1)
        folded.inputs[i] = add_reordered(graph, node.inputs[i], 1, order);
    }
    const NodeId sorted = graph.add(std::move(folded));
    const NodeId original = graph.add(node);
    ChannelMap& result = maps_[original] = ChannelMap(order.size());
    for (int64_t c = 0; c < std::ssize(order); ++c) result[order[c]] = {sorted, c};
    return original;
  }

  const Graph& source_;
  std::vector<int> uses_;
  std::map<NodeId, ChannelMap> maps_;
};

}  // namespace

bool fold_shuffles(Graph& source) {
  ShuffleFolder folder(source);
  return rewrite(source, [&](Rewriter& graph, const Node& node) { return folder.visit(graph, node); });
}

}  // namespace graph_tune::passes
