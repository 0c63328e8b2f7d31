#include "graph_tuner/config/config_adapt.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "algorithms/algorithms.h"
#include "plan/layout_rules.h"
#include "plan/tensor_uses.h"

namespace graph_tune {
namespace {

bool fits(const Layout& layout, const ValueType& type) { return std::ssize(layout.order) == type.rank(); }

// Gives the entry the first of these that a kernel can compute: its own layouts, its result's layout all
// round, plain layouts.
bool settle_layouts(Workload workload, NodeConfig& entry) {
  const Layout plain = plain_layout(workload.type().rank());
  const Layout own = entry.layout && fits(*entry.layout, workload.type()) ? *entry.layout : plain;
  const std::pair<Layout, std::vector<Layout>> attempts[] = {{own, entry.inputs}, {own, {}}, {plain, {}}};
  for (const auto& [result, given] : attempts) {
    workload.layout = canonical_layout(workload.stages.back().extents(), result);
    entry.inputs.clear();
    for (Operand& operand : workload.operands) {
      if (operand.constant) continue;
      const size_t i = entry.inputs.size();
      operand.layout = canonical_layout(operand.extents(), i < given.size() ? given[i] : result);
      entry.inputs.push_back(operand.layout);
    }
    entry.layout = workload.layout;
    if (is_supported(workload)) return true;
  }
  return false;
}

class Adapter {
 public:
  Adapter(const Graph& graph, bool keeps_schedules)
      : graph_(graph),
        keeps_schedules_(keeps_schedules),
        uses_(tensor_uses(graph)),
        covered_(graph.size()),
        names_(graph) {}

  AdaptedConfig adapt(const Config& config) && {
    out_.config = config;
    out_.config.nodes.clear();
    for (const NodeConfig& entry : config.nodes) carry_over(entry);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (uses_[id].live() && !covered_[id] && (is_kernel(graph_[id]) || is_join(graph_[id].op)))
        add_entry(id);
    }
    if (!out_.mismatches.empty())
      std::ranges::for_each(out_.config.nodes, [&](auto& entry) { drop_stale(entry); });
    return std::move(out_);
  }

 private:
  // Empty unless these nodes can run as one step.
  std::vector<NodeId> chain_of(const std::vector<std::string>& names) const {
    std::vector<NodeId> chain;
    for (const std::string& name : names) {
      const NodeId id = names_.find(name);
      if (id < 0 || !is_kernel(graph_[id]) ||
          (!chain.empty() && !fuses_into(graph_, uses_, chain.back(), id)))
        return {};
      chain.push_back(id);
    }
    return chain;
  }

  void keep(NodeConfig entry, const std::vector<NodeId>& nodes) {
    for (const NodeId id : nodes) covered_[id] = true;
    out_.config.nodes.push_back(std::move(entry));
  }

  void carry_over(NodeConfig entry) {
    const std::vector<std::string> names = entry.names();
    const NodeId id = names_.find(entry.name);
    if (id >= 0 && entry.computation.empty() && !is_kernel(graph_[id])) return keep(std::move(entry), {id});

    const std::vector<NodeId> chain = chain_of(names);
    const Workload workload = chain.empty() ? Workload() : workload_of(graph_, chain).workload;
    const std::string key = chain.empty() ? "" : computation_key(workload);
    if (!chain.empty() && key == entry.computation) return keep(std::move(entry), chain);

    Mismatch& mismatch = out_.mismatches.emplace_back(Mismatch{names});
    for (const std::string& name : names) replaced_.emplace(name, entry.layout);
    if (chain.empty()) {
      mismatch.finding =
          fmt::format("this one has no {} \"{}\"", id < 0 ? "node" : "such step as", entry.name);
      return;
    }
    mismatch.finding = fmt::format(R"("{}" is "{}" here, not "{}")", entry.name, key, entry.computation);
    const std::string layer = std::string(name_of(workload.stages[0].op)) + " ";
    // The passes may change the rows of a matmul, but not the size of an image.
    const Node& first = graph_[chain[0]];
    mismatch.has_other_sizes = (first.as<op::Conv>() || first.as<op::Pool>() || first.as<op::Resample>()) &&
                               entry.computation.starts_with(layer) &&
                               !entry.computation.starts_with(key.substr(0, key.find(' ', layer.size()) + 1));
    const NodeConfig old = entry;
    if (!settle_layouts(workload, entry)) return;
    mismatch.looks_alike = keeps_schedules_ && summary_of(key) == summary_of(old.computation) &&
                           entry.inputs == old.inputs && entry.layout == old.layout;
    if (!mismatch.looks_alike) {
      entry.schedule.reset();
      entry.sizes.clear();
    }
    entry.computation = key;
    keep(std::move(entry), chain);
  }

  void add_entry(NodeId id) {
    const Node& node = graph_[id];
    NodeConfig entry{.name = node.name, .layout = plain_layout(node.type.rank())};
    const auto old = replaced_.find(node.name);
    if (old == replaced_.end())
      out_.mismatches.push_back(
          {{node.name}, fmt::format("it lacks the {} \"{}\"", name_of(node.op), node.name)});
    if (is_kernel(node)) {
      if (old != replaced_.end()) entry.layout = old->second;
      const Workload workload = workload_of(graph_, {&id, 1}).workload;
      entry.computation = computation_key(workload);
      settle_layouts(workload, entry);
    }
    keep(std::move(entry), {id});
  }

  // What an entry says of its neighbours, or of a tensor whose rank has changed.
  void drop_stale(NodeConfig& entry) const {
    const NodeId id = names_.find(entry.name);
    const Node& node = graph_[id];
    std::erase_if(entry.transforms,
                  [&](const auto& transform) { return !fits(transform.layout, node.type); });
    if (is_view(node.op) && !entry.inputs.empty() && !fits(entry.inputs[0], graph_[node.inputs[0]].type))
      entry.inputs.clear();
    if (is_join(node.op) && (!entry.layout || !fits(*entry.layout, node.type)))
      entry.layout = plain_layout(node.type.rank());
    if (!is_join(node.op) && !is_kernel(node)) entry.layout.reset();
    const NodeId concat = names_.find(entry.concat);
    if (concat < 0 || !entry.layout || !is_join(graph_[concat].op) ||
        !std::ranges::binary_search(uses_[id].readers, concat)) {
      entry.concat.clear();
    }
  }

  const Graph& graph_;
  bool keeps_schedules_;
  std::vector<TensorUse> uses_;
  std::vector<bool> covered_;
  NodeNames names_;
  std::map<std::string, std::optional<Layout>>
      replaced_;  // the nodes of mismatched entries, and their layout
  AdaptedConfig out_;
};

}  // namespace

AdaptedConfig adapt_config(const Graph& graph, const Config& config, bool keeps_schedules) {
  return Adapter(graph, keeps_schedules).adapt(config);
}

}  // namespace graph_tune
