#include "graph_tuner/offers.h"

#include <fmt/format.h>

#include <utility>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

// Orders that are only derived stop being added at this many layouts.
constexpr size_t kMostLayouts = 5;

bool slides_window(const Node& node) {
  return node.as<op::Conv>() != nullptr || node.as<op::Pool>() != nullptr;
}

// Whether the axes of that input mean what the result's do.
bool shares_axes(const Node& node, int input) {
  if (node.as<op::Conv>() != nullptr) return input != 1;
  if (node.as<op::Resample>() != nullptr) return input == 0;
  return node.as<op::Pool>() != nullptr || node.as<op::Map>() != nullptr || node.as<op::Slice>() != nullptr ||
         is_join(node.op);
}

void mark_spatial(const Graph& graph, std::vector<Offer>& offers) {
  std::vector<std::vector<NodeId>> alike(graph.size());
  std::vector<NodeId> work;
  for (const auto& [first, other] : variable_pairs(graph)) {
    if (graph[first].type.rank() != graph[other].type.rank()) continue;
    alike[first].push_back(other);
    alike[other].push_back(first);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (slides_window(node)) work.push_back(id);
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!shares_axes(node, i) || graph[node.inputs[i]].as<op::Constant>() != nullptr) continue;
      alike[id].push_back(node.inputs[i]);
      alike[node.inputs[i]].push_back(id);
    }
  }
  while (!work.empty()) {
    const NodeId id = work.back();
    work.pop_back();
    if (!std::exchange(offers[id].spatial, true)) work.insert(work.end(), alike[id].begin(), alike[id].end());
  }
}

void apply_pin(const Graph& graph, const std::vector<TensorUse>& uses, const LayoutPin& pin,
               std::vector<Offer>& offers) {
  const auto refuse = [&](const std::string& why) {
    return InputError(fmt::format("--pin {}={}: {}", pin.node, to_string(pin.layout), why));
  };
  const NodeId id = NodeNames(graph).find(pin.node);
  if (id < 0) {
    throw refuse(
        "no node gives a tensor of that name; `graph_tune explain` lists those that remain after fusion");
  }
  const Node& node = graph[id];
  if (pin.layout.order.size() != node.type.rank()) throw refuse("the tensor is " + to_string(node.type));
  if (!uses[id].live() || (node.inputs.empty() && !is_kernel(node))) {
    throw refuse("the model fixes that tensor's layout; pin a node that computes one");
  }
  const Layout layout = canonical_layout(node.type.shape, pin.layout);
  if (offers[id].pinned.value_or(layout) != layout) throw refuse("the node is pinned to another layout too");
  offers[id].pinned = layout;
}

// The layouts of `id` that make this reader free: a field lies in its concat, a view is mere addressing.
void add_derived(const Graph& graph, NodeId id, NodeId reader, std::vector<Offer>& offers) {
  const bool joins = is_join(graph[reader].op);
  if (!joins && !is_view(graph[reader].op)) return;
  for (const Layout& wanted : offers[reader].layouts) {
    if (offers[id].layouts.size() >= kMostLayouts && wanted != offers[reader].pinned) continue;
    const auto layout =
        joins ? canonical_layout(graph[id].type.shape, wanted) : layout_before(graph, reader, wanted);
    if (layout) add_once(offers[id].layouts, *layout);
  }
}

}  // namespace

std::array<Layout, kFamilies> family_layouts(const Extents& shape, int block) {
  const int rank = static_cast<int>(shape.size());
  return {plain_layout(rank), canonical_layout(shape, channels_last_layout(rank)),
          canonical_layout(shape, rank > 2 && block > 1 ? blocked_layout(rank, block) : plain_layout(rank))};
}

Layout layout_like(const Extents& shape, const Layout& layout) {
  const int rank = static_cast<int>(layout.order.size());
  if (rank == shape.size() || rank < 3) return canonical_layout(shape, layout);
  return family_layouts(shape, layout.block)[layout.block > 0                       ? 2
                                             : layout == channels_last_layout(rank) ? 1
                                                                                    : 0];
}

std::vector<Offer> offer_layouts(const Graph& graph, const std::vector<TensorUse>& uses,
                                 const SelectionOptions& options) {
  std::vector<Offer> offers(graph.size());
  mark_spatial(graph, offers);
  for (const LayoutPin& pin : options.pins) apply_pin(graph, uses, pin, offers);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    Offer& offer = offers[id];
    const Extents& shape = graph[id].type.shape;
    offer.layouts = {plain_layout(graph[id].type.rank())};
    if (offer.spatial) {
      for (const Layout& layout : family_layouts(shape, kChannelBlock)) add_once(offer.layouts, layout);
      if (options.desired_layout) offer.desired = layout_like(shape, *options.desired_layout);
    }
    if (offer.pinned) add_once(offer.layouts, *offer.pinned);
    if (offer.desired) add_once(offer.layouts, *offer.desired);
    for (const Delivery& delivery : uses[id].deliveries) add_once(offer.layouts, delivery.layout);
    for (const NodeId reader : uses[id].readers) add_derived(graph, id, reader, offers);
  }
  return offers;
}

}  // namespace graph_tune
