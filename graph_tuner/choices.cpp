#include "graph_tuner/choices.h"

#include <fmt/format.h>

#include "graph_tune/error.h"
#include "plan/chains.h"

namespace graph_tune {
namespace {

// Long runs of views would otherwise gather ever more.
constexpr size_t kMostAliases = 8;

// A field's real strides depend on every concat above it. This version has a gap after every axis, too wide
// for any slice to close, so whatever can be done with it can be done with the real one.
Version worst_slot(const Extents& shape, const Layout& layout) {
  const int block = layout.block;
  Extents spread = shape;
  for (Extent& extent : spread) extent = 2 * extent + 1;
  if (block > 0) spread[1] += 2 * block;
  Placement placement = dense_placement(spread, layout);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    placement.strides[axis] *= block > 0 && axis == 1 ? 1 : 2;
  placement.block_stride *= 2;
  return {layout, version_at(shape, std::move(placement)).placement, false};
}

bool same_strides(const Placement& a, const Placement& b) {
  return a.strides == b.strides && a.block == b.block && a.block_stride == b.block_stride;
}

class Lister {
 public:
  Lister(const Graph& graph, const SelectionOptions& options, Catalogue& catalogue)
      : graph_(graph),
        catalogue_(catalogue),
        chains_(graph.size()),
        choices_{.uses = tensor_uses(graph)},
        encodings_(graph, choices_.uses, options.encodings) {
    choices_.conversions = encodings_.conversions();
    choices_.offers = offer_layouts(graph, choices_.uses, options);
    choices_.nodes.resize(graph.size());
    choices_.desired = options.desired_layout;
    for (std::vector<NodeId>& chain : propose_chains(graph)) {
      const auto is_pinned = [&](NodeId id) { return choices_.offers[id].pinned.has_value(); };
      if (std::none_of(chain.begin(), chain.end() - 1, is_pinned))
        chains_[chain.back()].push_back(std::move(chain));
    }
  }

  Choices run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (choices_.uses[id].live() && is_join(graph_[id].op)) add_joinings(id);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (choices_.uses[id].live()) add_node(id);
    }
    return std::move(choices_);
  }

 private:
  void add_node(NodeId id) {
    const Node& node = graph_[id];
    NodeChoices& choices = choices_.nodes[id];
    if (is_kernel(node)) {
      add_kernel_choices(graph_, {id}, encodings_, catalogue_, choices_);
      for (const auto& chain : chains_[id])
        add_kernel_choices(graph_, chain, encodings_, catalogue_, choices_);
      std::vector<Layout> layouts;
      std::vector<int> conversions;
      for (const KernelChoice& kernel : choices.kernels) {
        if (kernel.writes == kNoConversion) add_once(layouts, kernel.layout);
        if (kernel.writes != kNoConversion) add_once(conversions, kernel.writes);
      }
      for (const Layout& layout : layouts) add_homes(id, layout);
      for (const int conversion : conversions) choices.homes.push_back({.conversion = conversion});
    } else if (is_join(node.op)) {
      for (const Joining& joining : choices.joinings) add_homes(id, joining.layout);
    } else if (is_view(node.op)) {
      add_aliases(id);
    } else {
      if (node.as<op::Constant>() != nullptr && only_kernels_read(id)) return;
      choices.homes.push_back({dense_version(node.type.shape, plain_layout(node.type.rank()))});
    }
    if (!choices.homes.empty()) return;
    if (const auto& pinned = choices_.offers[id].pinned) {
      throw InputError(fmt::format("--pin {}={}: this {} cannot give that layout", node.name,
                                   to_string(*pinned), name_of(node.op)));
    }
    throw UnsupportedError(fmt::format("no kernel computes the {} \"{}\"", name_of(node.op), node.name));
  }

  bool only_kernels_read(NodeId id) const {
    const TensorUse& use = choices_.uses[id];
    return use.deliveries.empty() &&
           std::ranges::all_of(use.readers, [&](NodeId reader) { return is_kernel(graph_[reader]); });
  }

  void add_joinings(NodeId id) {
    const Offer& offer = choices_.offers[id];
    std::vector<Joining>& joinings = choices_.nodes[id].joinings;
    const auto* store = graph_[id].as<op::Store>();
    for (const Layout& layout : offer.layouts) {
      if (store != nullptr && store->mode == op::Store::Mode::kRow && layout != offer.layouts[0]) continue;
      const auto slots = slots_of(graph_, id, dense_version(graph_[id].type.shape, layout));
      if (!slots) continue;
      joinings.push_back({layout});
      for (const Version& slot : *slots) joinings.back().slots.push_back(slot.layout);
    }
    const auto keep_only = [&](const Layout& layout) {
      std::erase_if(joinings, [&](const Joining& joining) { return joining.layout != layout; });
    };
    if (offer.pinned) {
      keep_only(*offer.pinned);
    } else if (offer.desired && graph_[id].as<op::Concat>() != nullptr &&
               std::ranges::count(joinings, *offer.desired, &Joining::layout) > 0) {
      keep_only(*offer.desired);
    }
  }

  // A result in this layout has a home of its own, and one in each concat that has such a slot for it.
  void add_homes(NodeId id, const Layout& layout) {
    const Node& node = graph_[id];
    std::vector<Home>& homes = choices_.nodes[id].homes;
    auto [version, port] = own_home(graph_, choices_.uses, id, layout);
    homes.push_back({std::move(version), port});
    for (const NodeId reader : choices_.uses[id].readers) {
      if (!is_join(graph_[reader].op) || !may_lie_in(graph_, choices_.uses, id, reader)) continue;
      const std::vector<NodeId>& fields = graph_[reader].inputs;
      const auto field = std::ranges::find(fields, id) - fields.begin();
      const auto fits = [&](const Joining& joining) { return joining.slots[field] == layout; };
      if (std::ranges::any_of(choices_.nodes[reader].joinings, fits)) {
        homes.push_back({.version = worst_slot(node.type.shape, layout), .concat = reader});
      }
    }
  }

  // A view asks for a copy only where a home of its input will not do; otherwise a copy of its result is as
  // good. It can still use the copies that others ask for.
  void add_aliases(NodeId id) {
    const NodeId input = graph_[id].inputs[0];
    const std::vector<Home>& homes = choices_.nodes[input].homes;
    const TensorUse& use = choices_.uses[input];
    NodeChoices& choices = choices_.nodes[id];
    bool asks = false;
    for (int h = 0; h < homes.size(); ++h) {
      if (choices.homes.size() >= kMostAliases || !add_alias(id, homes[h].version, h)) asks = true;
    }
    if (!asks && use.readers.size() + use.deliveries.size() == 1) return;
    for (const Layout& layout : choices_.offers[input].layouts) {
      if (add_alias(id, dense_version(graph_[input].type.shape, layout), -1) && asks)
        choices.view_copies.push_back(layout);
    }
  }

  bool add_alias(NodeId id, const Version& input, int input_home) {
    auto version = viewed(graph_, id, input);
    if (!version || choices_.offers[id].pinned.value_or(version->layout) != version->layout) return false;
    std::vector<Home>& homes = choices_.nodes[id].homes;
    const auto same = [&](const Home& home) {
      return same_strides(home.version.placement, version->placement);
    };
    const auto home = std::ranges::find_if(homes, same) - homes.begin();
    if (home == homes.size()) homes.push_back({std::move(*version)});
    choices_.nodes[id].aliases.push_back({input_home, input.layout, static_cast<int>(home)});
    return true;
  }

  const Graph& graph_;
  Catalogue& catalogue_;
  std::vector<std::vector<std::vector<NodeId>>> chains_;  // by their last node
  Choices choices_;
  Encodings encodings_;
};

}  // namespace

Choices list_choices(const Graph& graph, const SelectionOptions& options, Catalogue& catalogue) {
  return Lister(graph, options, catalogue).run();
}

}  // namespace graph_tune
