#include "graph_tuner/tensor_states.h"

#include <ranges>

namespace graph_tune {
namespace {

// The copies that a tensor's readers may ask for.
struct Demand {
  std::vector<Layout> layouts;
  std::vector<Layout> dense;  // those of them for which a loose home will not do
  std::vector<int> conversions;
  size_t most = 0;  // at once
};

Demand demand_for(const Graph& graph, const Choices& choices, NodeId id) {
  // Bounds the subsets where very many layouts are asked for.
  constexpr size_t kMostCopies = 4;
  Demand demand;
  for (const NodeId reader : choices.uses[id].readers) {
    const NodeChoices& node = choices.nodes[reader];
    for (const Layout& layout : node.view_copies) {
      add_once(demand.layouts, layout);
      add_once(demand.dense, layout);
    }
    demand.most += node.view_copies.empty() ? 0 : 1;
    for (int i = 0; !node.kernels.empty() && i < graph[reader].inputs.size(); ++i) {
      if (graph[reader].inputs[i] != id) continue;
      ++demand.most;
      for (const KernelChoice& kernel : node.kernels) {
        const std::optional<Layout>& layout = kernel.inputs[i];
        if (!layout) continue;
        if (i == 0 && kernel.option.conversion() != kNoConversion) {
          add_once(demand.conversions, kernel.option.conversion());
          continue;
        }
        add_once(demand.layouts, *layout);
        if (needs_dense_input(graph[reader], i)) add_once(demand.dense, *layout);
      }
    }
  }
  // An order that only a view brought about is read where it lies, and not made on purpose.
  std::erase_if(demand.layouts, [&](const Layout& layout) {
    const auto has_it = [&](const Home& home) { return home.version.layout == layout; };
    return !contains(choices.offers[id].layouts, layout) &&
           std::ranges::any_of(choices.nodes[id].homes, has_it);
  });
  demand.most = std::min(demand.most, kMostCopies);
  return demand;
}

// It reads the tensor where that lies.
int candidate_of(const Conversion& conversion, const Layout& from, Catalogue& catalogue) {
  const Workload& workload = conversion.step.workload;
  std::vector<Layout> layouts;
  for (const Operand& operand : workload.operands)
    layouts.push_back(operand.constant ? operand.layout : from);
  layouts.push_back(canonical_layout(workload.stages[0].extents(), conversion.layout));
  return catalogue.candidate(catalogue.computation(workload), layouts);
}

}  // namespace

std::vector<TensorState> tensor_states(const Graph& graph, const Choices& choices, NodeId id,
                                       Catalogue& catalogue) {
  const std::vector<Home>& homes = choices.nodes[id].homes;
  const Demand demand = demand_for(graph, choices, id);
  std::vector<TensorState> states;
  for (int h = 0; h < homes.size(); ++h) {
    const auto is_possible = [&](TensorState& state) {
      for (const Transform& transform : state.transforms.all() | std::views::drop(state.candidates.size()))
        state.candidates.push_back(
            catalogue.transform(graph[id].type, homes[h].version.layout, transform.layout));
      return !contains(state.candidates, kNoCandidate);
    };
    TensorState bare{h, {homes[h].version, homes[h].port, choices.uses[id].deliveries}};
    if (!is_possible(bare)) continue;
    const size_t first = states.size();
    states.push_back(bare);
    if (!homes[h].holds_tensor()) continue;
    // Each state so far that has room for one more copy gives another.
    const auto extend = [&](const auto& add_copy) {
      for (size_t fewer = first, end = states.size(); fewer < end; ++fewer) {
        TensorState more = states[fewer];
        if (more.candidates.size() + more.conversions.size() < bare.candidates.size() + demand.most &&
            add_copy(more))
          states.push_back(std::move(more));
      }
    };
    for (const Layout& layout : demand.layouts) {
      const Request request{layout, contains(demand.dense, layout)};
      if (bare.transforms.source_for(request)) continue;
      extend([&](TensorState& state) {
        state.transforms.serve(request);
        return is_possible(state);
      });
    }
    for (const int number : demand.conversions) {
      const int candidate = candidate_of(choices.conversions[number], homes[h].version.layout, catalogue);
      if (candidate != kNoCandidate)
        extend([&](TensorState& state) { return state.conversions.emplace(number, candidate).second; });
    }
  }
  return states;
}

bool allows(const TensorState& input, const Alias& alias) {
  return input.transforms.has(alias.layout) ? alias.input_home < 0 : alias.input_home == input.home;
}

}  // namespace graph_tune
