#include "graph_tuner/formulation.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

class Formulator {
 public:
  Formulator(const Graph& graph, const SelectionOptions& options)
      : graph_(graph), frequencies_(options.frequencies) {
    frequencies_.resize(graph.size(), 1);
    result_.blank = {.target = options.target, .threads = options.threads};
    for (const Port& input : graph.inputs)
      result_.blank.inputs.push_back({input.name, open_type(graph[input.node].type)});
    result_.choices = list_choices(graph, options, catalogue_);
    result_.nodes.resize(graph.size());
  }

  Formulation run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (choices(id).homes.empty()) continue;
      add_tensor(id);
      if (!choices(id).kernels.empty()) add_kernel(id);
      if (!choices(id).aliases.empty()) add_view(id);
      if (!choices(id).joinings.empty()) add_concat(id);
    }
    for (const auto& [first, other] : variable_pairs(graph_)) add_variable_pair(first, other);
    result_.candidates = catalogue_.take();
    std::vector<int> last_variable(result_.candidates.size(), -1);
    for (const Charge& charge : result_.charges) {
      if (std::exchange(last_variable[charge.candidate], charge.variable) != charge.variable) {
        ++result_.candidates[charge.candidate].count;
      }
    }
    return std::move(result_);
  }

 private:
  const NodeChoices& choices(NodeId id) const { return result_.choices.nodes[id]; }

  int add_variable(NodeId id, size_t size) {
    if (size == 0)
      throw UnsupportedError(fmt::format("no kernel copies \"{}\" to where it is needed", graph_[id].name));
    result_.problem.unary.emplace_back(size);
    result_.errors.emplace_back(size);
    return result_.problem.size() - 1;
  }

  // Networks repeat themselves, so equal matrices are shared.
  template <class Fits>
  void join(int first, int second, const Fits& fits) {
    CostMatrix matrix{result_.problem.choices(first), result_.problem.choices(second)};
    matrix.costs.reserve(matrix.rows * matrix.columns);
    for (int row = 0; row < matrix.rows; ++row) {
      for (int column = 0; column < matrix.columns; ++column)
        matrix.costs.push_back(fits(row, column) ? 0 : kInfinite);
    }
    auto& shared = matrices_[matrix];
    if (!shared) shared = std::make_shared<CostMatrix>(std::move(matrix));
    result_.problem.edges.push_back({first, second, shared});
  }

  // Joins the tensor to another variable.
  template <class Fits>
  void constrain(NodeId tensor, int variable, const Fits& fits) {
    const NodeVariables& node = result_.nodes[tensor];
    join(node.tensor, variable, [&](int s, int choice) {
      return fits(node.states[s], choices(tensor).homes[node.states[s].home], choice);
    });
  }

  void add_tensor(NodeId id) {
    NodeVariables& node = result_.nodes[id];
    node.name = graph_[id].name;
    node.inputs = graph_[id].inputs;
    node.states = tensor_states(graph_, result_.choices, id, catalogue_);
    node.tensor = add_variable(id, node.states.size());
    for (int s = 0; s < node.states.size(); ++s) {
      std::vector<int> candidates = node.states[s].candidates;
      for (const auto& [conversion, candidate] : node.states[s].conversions) candidates.push_back(candidate);
      for (const int candidate : candidates)
        result_.charges.push_back({node.tensor, s, candidate, Step::Kind::kTransform, frequencies_[id]});
    }
  }

  void add_kernel(NodeId id) {
    const Node& node = graph_[id];
    const std::vector<KernelChoice>& kernels = choices(id).kernels;
    const int variable = result_.nodes[id].kernel = add_variable(id, kernels.size());
    for (int k = 0; k < kernels.size(); ++k) {
      result_.errors[variable][k] = kernels[k].option.error;
      if (!kernels[k].absorbed)
        result_.charges.push_back({variable, k, kernels[k].candidate, Step::Kind::kKernel, frequencies_[id]});
    }
    constrain(id, variable, [&](const TensorState&, const Home& home, int k) {
      if (kernels[k].absorbed) return home.fusion == kernels[k].fusion;
      if (kernels[k].writes != kNoConversion) return home.conversion == kernels[k].writes;
      return home.holds_tensor() && home.version.layout == kernels[k].layout;
    });
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (graph_[node.inputs[i]].as<op::Constant>() != nullptr) continue;
      const bool dense = needs_dense_input(node, i);
      constrain(node.inputs[i], variable, [&](const TensorState& state, const Home& home, int k) {
        const std::optional<Layout>& layout = kernels[k].inputs[i];
        if (!layout) return home.fusion == kernels[k].fusion;
        if (const int reads = kernels[k].option.conversion(); i == 0 && reads != kNoConversion)
          return home.conversion == reads || state.conversions.contains(reads);
        return home.holds_tensor() && state.transforms.source_for({*layout, dense}).has_value();
      });
    }
  }

  void add_view(NodeId id) {
    const NodeVariables& view = result_.nodes[id];
    constrain(view.inputs[0], view.tensor, [&](const TensorState& input, const Home&, int s) {
      return std::ranges::any_of(choices(id).aliases, [&](const Alias& alias) {
        return alias.home == view.states[s].home && allows(input, alias);
      });
    });
  }

  // Fields care only for their concat's layout, which has far fewer values than its state. Where many concats
  // share their sources, a variable for the layout alone keeps DP's tables small.
  void add_concat(NodeId id) {
    const std::vector<Joining>& joinings = choices(id).joinings;
    const int joining = add_variable(id, joinings.size());
    constrain(id, joining, [&](const TensorState&, const Home& home, int j) {
      return home.version.layout == joinings[j].layout;
    });
    for (int field = 0; field < graph_[id].inputs.size(); ++field) add_field(id, joining, field);
  }

  // A Load that nothing reads has no choices, and never comes first.
  void add_variable_pair(NodeId first, NodeId other) {
    const NodeVariables& node = result_.nodes[other];
    if (node.tensor < 0) return;
    constrain(first, node.tensor, [&](const TensorState&, const Home& home, int s) {
      return layouts_agree(home.version.layout, choices(other).homes[node.states[s].home].version.layout);
    });
  }

  void add_field(NodeId concat, int joining, int index) {
    const std::vector<NodeId>& inputs = graph_[concat].inputs;
    const NodeId id = inputs[index];
    ConcatField& field = result_.nodes[concat].fields.emplace_back();
    if (graph_[id].type.is_empty()) return;
    // A tensor that is joined twice can lie only in its first slot.
    const bool is_first = std::ranges::find(inputs, id) == inputs.begin() + index;
    const auto lies_here = [&](const Home& home) { return is_first && home.concat == concat; };

    std::vector<Layout> slots;
    for (const Joining& way : choices(concat).joinings) add_once(slots, way.slots[index]);
    std::vector<Layout> sources;
    for (const Home& home : choices(id).homes) {
      if (lies_here(home)) {
        field.choices.push_back({home.version.layout, home.version.layout});
      } else {
        add_once(sources, home.version.layout);
      }
    }
    for (const Layout& from : sources) {
      for (const Layout& slot : slots) {
        const int candidate = catalogue_.transform(graph_[id].type, from, slot);
        if (candidate != kNoCandidate) field.choices.push_back({from, slot, candidate});
      }
    }
    field.variable = add_variable(id, field.choices.size());
    for (int c = 0; c < field.choices.size(); ++c) {
      const int candidate = field.choices[c].candidate;
      if (candidate != kNoCandidate)
        result_.charges.push_back({field.variable, c, candidate, Step::Kind::kCopy, frequencies_[concat]});
    }
    constrain(id, field.variable, [&](const TensorState&, const Home& home, int c) {
      return home.version.layout == field.choices[c].from &&
             lies_here(home) == (field.choices[c].candidate == kNoCandidate);
    });
    join(joining, field.variable,
         [&](int j, int c) { return choices(concat).joinings[j].slots[index] == field.choices[c].slot; });
  }

  const Graph& graph_;
  std::vector<double> frequencies_;
  Catalogue catalogue_;
  Formulation result_;
  std::map<CostMatrix, std::shared_ptr<const CostMatrix>> matrices_;
};

}  // namespace

Formulation formulate(const Graph& graph, const SelectionOptions& options) {
  return Formulator(graph, options).run();
}

}  // namespace graph_tune
