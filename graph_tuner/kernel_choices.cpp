// The layouts in which a kernel is offered. Its lead operand and its result are paired; weights have a few
// layouts of their own; every other operand follows the result. Each encoding takes those of
// these layouts that suit its narrow tensors.
#include <numeric>

#include "graph_tuner/choices.h"

namespace graph_tune {
namespace {

using LayoutPair = std::pair<Layout, Layout>;

class KernelOffers {
 public:
  KernelOffers(const Graph& graph, const std::vector<NodeId>& chain, const Choices& choices)
      : graph_(graph),
        choices_(choices),
        first_(graph[chain.front()]),
        last_(chain.back()),
        kernel_(workload_of(graph, chain)),
        lead_(find_lead()) {}

  const Workload& workload() const { return kernel_.workload; }

  // Each has a layout for every operand, then the result's.
  std::vector<std::vector<Layout>> all() const {
    std::vector<std::vector<Layout>> all;
    for (const LayoutPair& pair : pairs()) {
      const size_t first = all.size();
      all.emplace_back();
      for (int i = 0; i <= kernel_.operands.size(); ++i) {
        const auto options =
            i < kernel_.operands.size() ? operand_layouts(i, pair) : std::vector{pair.second};
        for (size_t partial = first, end = all.size(); partial < end; ++partial) {
          all[partial].push_back(options[0]);
          for (size_t other = 1; other < options.size(); ++other) {
            all.push_back(all[partial]);
            all.back().back() = options[other];
          }
        }
      }
    }
    return all;
  }

  // Whether the lead operand and the result are as `layout` would have them. A model's input is read as it
  // is.
  bool keeps_to(const std::vector<Layout>& layouts, const Layout& layout, bool or_output) const {
    const bool result_keeps =
        layouts.back() == layout_like(shape(last_), layout) || (or_output && delivers(layouts.back()));
    if (lead_ < 0 || leads_from_input() || !choices_.offers[lead_node()].spatial) return result_keeps;
    return result_keeps && layouts[lead_] == layout_like(shape(lead_node()), layout);
  }

  // The layouts of the variant's own operands and result. Nothing unless those of its narrow tensors are the
  // ones that their conversions have.
  std::optional<std::vector<Layout>> for_variant(const std::vector<Layout>& layouts,
                                                 const Variant& variant) const {
    const auto narrow_layout = [&](int conversion, const Extents& extents) {
      return canonical_layout(extents, choices_.conversions[conversion].layout);
    };
    const int reads = variant.options[0].conversion();
    if ((reads != kNoConversion && layouts[0] != narrow_layout(reads, shape(kernel_.operands[0]))) ||
        (variant.writes != kNoConversion && layouts.back() != narrow_layout(variant.writes, shape(last_))))
      return std::nullopt;
    if (variant.is_original) return layouts;
    std::vector<Layout> own;
    for (const Operand& operand : variant.step.workload.operands) {
      // A tensor may be both the first operand and a later one, in different layouts.
      std::optional<Layout> same;
      for (size_t i = 0; i < kernel_.operands.size() && !(same && own.empty()); ++i) {
        if (graph_[kernel_.operands[i]].name == variant.step.operands[own.size()]) same = layouts[i];
      }
      own.push_back(operand.constant ? operand.layout
                    : same           ? *same
                                     : narrow_layout(reads, operand.extents()));
    }
    own.push_back(layouts.back());
    return own;
  }

 private:
  const Extents& shape(NodeId id) const { return graph_[id].type.shape; }
  NodeId lead_node() const { return kernel_.operands[lead_]; }
  bool leads_from_input() const { return graph_[lead_node()].as<op::Input>() != nullptr; }
  bool delivers(const Layout& layout) const {
    return std::ranges::count(choices_.uses[last_].deliveries, layout, &Delivery::layout) > 0;
  }
  bool is_product() const {
    return first_.as<op::Conv>() || first_.as<op::MatMul>() || first_.as<op::Attention>();
  }

  // A Map is led by its first operand that is not broadcast.
  int find_lead() const {
    const std::vector<Operand>& operands = workload().operands;
    if (operands.empty()) return -1;
    if (first_.as<op::Map>() == nullptr) return operands[0].constant || needs_dense_input(first_, 0) ? -1 : 0;
    int lead = -1;
    int64_t most = workload().stages[0].type.elements() - 1;
    for (int i = 0; i < first_.inputs.size(); ++i) {
      if (operands[i].constant || operands[i].type.elements() <= most) continue;
      lead = i;
      most = operands[i].type.elements();
    }
    return lead;
  }

  // What is offered for the tensor, and whatever it may be without a transform.
  std::vector<Layout> readable(NodeId id) const {
    std::vector<Layout> layouts = choices_.offers[id].layouts;
    for (const Home& home : choices_.nodes[id].homes) {
      if (home.holds_tensor()) add_once(layouts, home.version.layout);
    }
    return layouts;
  }

  // A kernel that keeps its axes may also keep the order that a view gave its operand.
  std::vector<Layout> result_layouts() const {
    if (needs_dense_result(first_)) return {plain_layout(first_.type.rank())};
    std::vector<Layout> layouts = choices_.offers[last_].layouts;
    if (is_product() || lead_ < 0 || !is_view(graph_[lead_node()].op)) return layouts;
    for (const Home& home : choices_.nodes[lead_node()].homes) {
      add_once(layouts, canonical_layout(shape(last_), home.version.layout));
    }
    return layouts;
  }

  bool mixes_layouts() const {
    if (workload().stages.size() > 1) return first_.as<op::MatMul>() != nullptr;
    const auto* map = first_.as<op::Map>();
    return is_product() || needs_dense_result(first_) || (map != nullptr && map->axes.empty());
  }

  std::vector<LayoutPair> pairs() const {
    std::vector<LayoutPair> pairs;
    const std::vector<Layout> inputs = lead_ < 0 ? std::vector<Layout>(1) : readable(lead_node());
    for (const Layout& result : result_layouts()) {
      const size_t before = pairs.size();
      const Layout alike = lead_ < 0 ? Layout() : canonical_layout(shape(lead_node()), result);
      for (const Layout& input : inputs) {
        const bool at_boundary = (lead_ >= 0 && leads_from_input() && input == inputs[0]) ||
                                 (workload().stages.size() == 1 && delivers(result));
        if (mixes_layouts() || at_boundary || input == alike ||
            canonical_layout(shape(last_), input) == result) {
          pairs.emplace_back(input, result);
        }
      }
      if (pairs.size() == before) pairs.emplace_back(alike, result);
    }
    return pairs;
  }

  std::vector<Layout> operand_layouts(int i, const LayoutPair& pair) const {
    const Operand& operand = workload().operands[i];
    const NodeId id = kernel_.operands[i];
    if (i == lead_) return {pair.first};
    if (operand.constant || needs_dense_input(first_, i)) return {operand.layout};
    if (first_.as<op::Attention>() || first_.as<op::Append>())
      return i < 3 ? readable(id) : std::vector{operand.layout};
    for (const Stage& stage : workload().stages) {
      const bool is_conv = std::holds_alternative<op::Conv>(stage.op);
      if ((!is_conv && !std::holds_alternative<op::MatMul>(stage.op)) || stage.inputs[1] != i) continue;
      std::vector<Layout> layouts = readable(id);
      if (is_conv) add_once(layouts, output_channels_last(operand.extents()));
      return layouts;
    }
    // Where a Map reduces, its result says too little.
    const bool reduces = first_.as<op::Map>() != nullptr && lead_ >= 0 && shape(lead_node()) != shape(last_);
    const Layout layout = canonical_layout(operand.extents(), reduces ? pair.first : pair.second);
    const bool is_full = operand.extents() == shape(reduces ? lead_node() : last_);
    return {is_full || contains(choices_.offers[id].layouts, layout) ? layout : operand.layout};
  }

  static Layout output_channels_last(const Extents& weights) {
    Layout layout{std::vector<int>(weights.size() - 2)};
    std::iota(layout.order.begin(), layout.order.end(), 2);
    layout.order.insert(layout.order.end(), {1, 0});
    return canonical_layout(weights, layout);
  }

  const Graph& graph_;
  const Choices& choices_;
  const Node& first_;
  NodeId last_;
  NodeWorkload kernel_;
  int lead_;
};

// Hands each node of the chain its share of one choice.
void add_choice(const Workload& workload, const std::vector<NodeId>& chain, const Variant& variant,
                const std::vector<Layout>& layouts, KernelChoice choice, Choices& choices) {
  if (chain.size() > 1) {
    choice.fusion = static_cast<int>(choices.fusions.size());
    choices.fusions.push_back(chain);
  }
  for (size_t stage = 0; stage < chain.size(); ++stage) {
    NodeChoices& node = choices.nodes[chain[stage]];
    KernelChoice& share = node.kernels.emplace_back(choice);
    for (const int operand : workload.stages[stage].inputs) {
      share.inputs.emplace_back();
      if (operand != Stage::kPrevious && !workload.operands[operand].constant)
        share.inputs.back() = layouts[operand];
    }
    share.absorbed = stage + 1 < chain.size();
    share.option = variant.options[stage];
    share.writes = share.absorbed ? variant.options[stage + 1].conversion() : variant.writes;
    if (share.absorbed) node.homes.push_back({.fusion = choice.fusion});
  }
}

}  // namespace

void add_kernel_choices(const Graph& graph, const std::vector<NodeId>& chain, const Encodings& encodings,
                        Catalogue& catalogue, Choices& choices) {
  const KernelOffers offers(graph, chain, choices);
  const Offer& result = choices.offers[chain.back()];
  const int rank = offers.workload().type().rank();
  const std::vector<std::vector<Layout>> all = offers.all();
  const std::vector<Variant> variants = encodings.variants_of(chain);

  const auto families_of = [&](const std::vector<Layout>& layouts) {
    const Layout families[] = {plain_layout(rank), channels_last_layout(rank),
                               blocked_layout(rank, kChannelBlock)};
    unsigned bits = 0;
    for (int f = 0; f < kFamilies; ++f)
      bits |= !result.spatial || result.pinned || offers.keeps_to(layouts, families[f], true) ? 1U << f : 0;
    return bits;
  };
  const auto add_those = [&](const auto& wanted) {
    bool added = false;
    for (const Variant& variant : variants) {
      const int computation = catalogue.computation(variant.step.workload);
      for (const std::vector<Layout>& layouts : all) {
        const auto own = wanted(layouts) ? offers.for_variant(layouts, variant) : std::nullopt;
        const int candidate = own ? catalogue.candidate(computation, *own) : kNoCandidate;
        if (candidate == kNoCandidate) continue;
        add_choice(offers.workload(), chain, variant, layouts,
                   {.candidate = candidate, .layout = layouts.back(), .families = families_of(layouts)},
                   choices);
        added = true;
      }
    }
    return added;
  };
  if (result.pinned) {
    add_those([&](const auto& layouts) { return layouts.back() == *result.pinned; });
    return;
  }
  if (choices.desired && result.spatial) {
    const bool held =
        add_those([&](const auto& layouts) { return offers.keeps_to(layouts, *choices.desired, false); });
    if (held || chain.size() > 1) return;
  }
  add_those([](const auto&) { return true; });
}

}  // namespace graph_tune
