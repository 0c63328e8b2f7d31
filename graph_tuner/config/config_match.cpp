#include "graph_tuner/config/config_match.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

InputError other_model(const std::string& finding) {
  return InputError(
      fmt::format("the config is for another model: {}; tune this model to get its own", finding));
}

InputError bad_entry(const NodeConfig& entry, const std::string& finding) {
  return InputError(fmt::format("the config's node \"{}\": {}", entry.name, finding));
}

void check_rank(const NodeConfig& entry, const Layout& layout, const ValueType& type) {
  if (layout.order.size() == type.rank()) return;
  throw bad_entry(entry, fmt::format("the layout {} does not fit {}", to_string(layout), to_string(type)));
}

class Matcher {
 public:
  Matcher(const Graph& graph, const std::vector<TensorUse>& uses)
      : graph_(graph), uses_(uses), nodes_(graph.size()), names_(graph) {}

  void add(const NodeConfig& entry) {
    const NodeId id = find(entry.name);
    const Node& node = graph_[id];
    if (nodes_[id].config != nullptr) throw bad_entry(entry, "it is listed twice");
    nodes_[id].config = &entry;
    if (is_kernel(node)) {
      match_kernel(id, entry);
    } else if (!entry.computation.empty()) {
      throw other_model(
          fmt::format("\"{}\" is a {} here, not {}", entry.name, name_of(node.op), entry.computation));
    } else if (entry.schedule || !entry.fused.empty()) {
      throw bad_entry(entry, R"(only kernels have a "schedule" or "fused" nodes)");
    } else if (is_view(node.op) && !entry.inputs.empty()) {
      check_rank(entry, entry.inputs[0], graph_[node.inputs[0]].type);
    }
    const bool has_buffer = is_kernel(node) || is_join(node.op);
    if (has_buffer != entry.layout.has_value()) {
      throw bad_entry(entry,
                      has_buffer ? "it needs a \"layout\"" : "only kernels and concats have a \"layout\"");
    }
    if (entry.layout) check_rank(entry, *entry.layout, node.type);
    for (const TransformConfig& transform : entry.transforms) check_rank(entry, transform.layout, node.type);
    if (!entry.sizes.empty() && !entry.schedule)
      throw bad_entry(entry, R"("sizes" needs a "schedule" beside it)");
    if (entry.concat.empty()) return;
    const NodeId concat = nodes_[id].concat = find(entry.concat);
    if (!has_buffer || !is_join(graph_[concat].op) ||
        !std::ranges::binary_search(uses_[id].readers, concat)) {
      throw bad_entry(entry, fmt::format("it cannot be written into \"{}\"", entry.concat));
    }
  }

  std::vector<MatchedNode> finish() {
    static const NodeConfig kNothing;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      MatchedNode& node = nodes_[id];
      if (node.config != nullptr) {
        if (node.absorbed)
          throw bad_entry(*node.config, "it has an entry, but is also fused into a later node");
        continue;
      }
      node.config = &kNothing;
      if (uses_[id].live() && !node.absorbed && (is_kernel(graph_[id]) || is_join(graph_[id].op))) {
        throw other_model(fmt::format("it lacks the {} \"{}\"", name_of(graph_[id].op), graph_[id].name));
      }
    }
    for (const auto& [first, other] : variable_pairs(graph_)) {
      const NodeConfig& entry = *nodes_[other].config;
      if (entry.layout && !layouts_agree(*entry.layout, nodes_[first].config->layout.value()))
        throw bad_entry(
            entry, fmt::format("it needs the layout of \"{}\", whose memory it shares", graph_[first].name));
    }
    return std::move(nodes_);
  }

 private:
  NodeId find(const std::string& name) const {
    const NodeId id = names_.find(name);
    if (id < 0) throw other_model(fmt::format("this one has no node \"{}\"", name));
    return id;
  }

  void match_kernel(NodeId id, const NodeConfig& entry) {
    std::vector<NodeId> chain;
    for (const std::string& name : entry.names()) chain.push_back(find(name));
    for (size_t i = 0; i + 1 < chain.size(); ++i) {
      if (!fuses_into(graph_, uses_, chain[i], chain[i + 1])) {
        throw bad_entry(entry, fmt::format("\"{}\" cannot be fused into it", entry.fused[i]));
      }
      nodes_[chain[i]].absorbed = true;
    }
    const Workload& workload = (nodes_[id].kernel = workload_of(graph_, chain)).workload;
    if (const std::string key = computation_key(workload); key != entry.computation) {
      throw other_model(fmt::format("\"{}\" is \"{}\" here, not \"{}\"", entry.name, key, entry.computation));
    }
    const auto variable = std::ranges::count(workload.operands, false, &Operand::constant);
    if (variable != entry.inputs.size()) {
      throw bad_entry(entry,
                      fmt::format("\"inputs\" needs {} layouts, not {}", variable, entry.inputs.size()));
    }
    auto layout = entry.inputs.begin();
    for (const Operand& operand : workload.operands) {
      if (!operand.constant) check_rank(entry, *layout++, operand.type);
    }
  }

  const Graph& graph_;
  const std::vector<TensorUse>& uses_;
  std::vector<MatchedNode> nodes_;
  NodeNames names_;
};

}  // namespace

void check_inputs(const Graph& graph, const Config& config) {
  for (const InputConfig& input : config.inputs) {
    const auto port = std::ranges::find(graph.inputs, input.name, &Port::name);
    if (port == graph.inputs.end())
      throw other_model(fmt::format("this one has no input \"{}\"", input.name));
    if (open_type(graph[port->node].type) == input.type) continue;
    throw InputError(fmt::format("the config is for another model or shape: its input \"{}\" is {}, not {}",
                                 input.name, to_string(input.type), to_string(graph[port->node].type)));
  }
}

std::vector<MatchedNode> match_config(const Graph& graph, const std::vector<TensorUse>& uses,
                                      const Config& config) {
  check_inputs(graph, config);
  Matcher matcher(graph, uses);
  for (const NodeConfig& entry : config.nodes) matcher.add(entry);
  return matcher.finish();
}

}  // namespace graph_tune
