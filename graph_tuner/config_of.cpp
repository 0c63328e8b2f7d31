// Writes an assignment of the selection problem as a config.
#include "graph_tuner/formulation.h"

namespace graph_tune {
namespace {

struct Writer {
  const Formulation& formulation;
  const std::vector<int>& assignment;
  std::span<const Price> prices;

  const TensorState& state(NodeId id) const {
    return formulation.nodes[id].states[assignment[formulation.nodes[id].tensor]];
  }

  // A price may come without a schedule; the step then gets a default one.
  std::optional<Schedule> schedule(int candidate) const {
    if (candidate == kNoCandidate || prices[candidate].schedule.stages.empty()) return std::nullopt;
    return prices[candidate].schedule;
  }

  void write_step(int number, NodeConfig& entry) const {
    const Candidate& candidate = formulation.candidates[number];
    entry.computation = candidate.computation;
    entry.layout = candidate.workload.layout;
    entry.schedule = schedule(number);
    if (prices[number].sizes.size() > 1) entry.sizes = prices[number].sizes;
    for (const Operand& operand : candidate.workload.operands) {
      if (!operand.constant) entry.inputs.push_back(operand.layout);
    }
  }

  // They are nodes of the narrowed graph.
  void write_conversions(NodeId id, std::vector<NodeConfig>& entries) const {
    for (const auto& [conversion, candidate] : state(id).conversions) {
      entries.push_back({.name = formulation.choices.conversions[conversion].step.name});
      write_step(candidate, entries.back());
    }
  }

  void write_kernel(const KernelChoice& kernel, NodeConfig& entry) const {
    write_step(kernel.candidate, entry);
    if (kernel.fusion == kNoFusion) return;
    for (const NodeId id : formulation.choices.fusions[kernel.fusion])
      entry.fused.push_back(formulation.nodes[id].name);
    entry.fused.pop_back();
  }

  // A view that says nothing aliases its input in the layout of that input's home.
  void write_view(NodeId id, NodeConfig& entry) const {
    const NodeId input = formulation.nodes[id].inputs[0];
    const Layout& usual = formulation.choices.nodes[input].homes[state(input).home].version.layout;
    for (const Alias& alias : formulation.choices.nodes[id].aliases) {
      if (alias.home != state(id).home || !allows(state(input), alias)) continue;
      if (alias.layout != usual) entry.inputs = {alias.layout};
      return;
    }
  }

  void write_fields(const std::vector<ConcatField>& fields, NodeConfig& entry) const {
    for (const ConcatField& field : fields) {
      entry.copies.push_back(
          field.variable < 0 ? std::nullopt : schedule(field.choices[assignment[field.variable]].candidate));
    }
    while (!entry.copies.empty() && !entry.copies.back()) entry.copies.pop_back();
  }

  std::optional<NodeConfig> entry_of(NodeId id) const {
    const NodeVariables& node = formulation.nodes[id];
    const NodeChoices& choices = formulation.choices.nodes[id];
    const Home& home = choices.homes[state(id).home];
    if (home.fusion != kNoFusion) return std::nullopt;

    NodeConfig entry{.name = node.name};
    if (node.kernel >= 0) write_kernel(choices.kernels[assignment[node.kernel]], entry);
    if (!choices.aliases.empty()) write_view(id, entry);
    write_fields(node.fields, entry);
    if (!choices.joinings.empty()) entry.layout = home.version.layout;
    if (home.concat >= 0) entry.concat = formulation.nodes[home.concat].name;
    for (size_t i = 0; i < state(id).candidates.size(); ++i)
      add_once(entry.transforms, {state(id).transforms.all()[i].layout, schedule(state(id).candidates[i])});
    if (entry == NodeConfig{.name = node.name}) return std::nullopt;
    return entry;
  }
};

}  // namespace

Config config_of(const Formulation& formulation, const std::vector<int>& assignment,
                 std::span<const Price> prices) {
  Config config = formulation.blank;
  const Writer writer{formulation, assignment, prices};
  for (NodeId id = 0; id < formulation.nodes.size(); ++id) {
    if (formulation.nodes[id].tensor < 0) continue;
    if (auto entry = writer.entry_of(id)) config.nodes.push_back(std::move(*entry));
    writer.write_conversions(id, config.nodes);
  }
  return config;
}

}  // namespace graph_tune
