#include "kernel_tuner/search/strategy.h"

#include <algorithm>
#include <map>

#include "graph_tune/error.h"

namespace graph_tune {
namespace {

// Counts through the knobs in order.
std::vector<const Schedule*> grid_strategy(const SearchState& state, size_t count) {
  std::vector<const Schedule*> picks(std::min(count, state.untried.size()));
  std::ranges::partial_sort_copy(state.untried, picks,
                                 [](const Schedule* a, const Schedule* b) { return *a < *b; });
  return picks;
}

std::vector<const Schedule*> random_strategy(const SearchState& state, size_t count) {
  std::vector<const Schedule*> picks;
  std::sample(state.untried.begin(), state.untried.end(), std::back_inserter(picks), count, state.random);
  return picks;
}

}  // namespace

Strategy* find_strategy(const std::string& name) {
  const std::map<std::string, Strategy*> strategies = {{"ga", genetic_strategy},
                                                       {"gridsearch", grid_strategy},
                                                       {"guided", guided_strategy},
                                                       {"random", random_strategy},
                                                       {"xgb", guided_strategy}};
  if (const auto found = strategies.find(name); found != strategies.end()) return found->second;
  std::string names;
  for (const auto& [known, strategy] : strategies) names += (names.empty() ? "" : ", ") + known;
  throw InputError("there is no search strategy \"" + name + "\"; use one of " + names);
}

}  // namespace graph_tune
