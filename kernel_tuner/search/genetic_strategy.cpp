// A genetic algorithm whose population is the fastest timings so far. A child takes each knob from one of two
// parents, or now and then from a stranger, and becomes the untried schedule that is most like it.
#include <algorithm>
#include <numeric>

#include "kernel_tuner/search/strategy.h"

namespace graph_tune {
namespace {

constexpr size_t kPopulation = 12;
constexpr double kMutation = 0.15;

size_t below(size_t count, std::mt19937_64& random) {
  return std::uniform_int_distribution<size_t>(0, count - 1)(random);
}

int count_differences(const std::vector<int>& a, const std::vector<int>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0, std::plus(), std::not_equal_to());
}

std::vector<int> stranger(const SearchState& state) {
  return knobs_of(*state.untried[below(state.untried.size(), state.random)]);
}

// The faster of two, as in a tournament.
std::vector<int> parent(const SearchState& state) {
  const size_t population = std::min(state.timings.size(), kPopulation);
  const size_t first = below(population, state.random);
  return knobs_of(state.timings[std::min(first, below(population, state.random))].schedule);
}

std::vector<int> child(const SearchState& state) {
  std::vector<int> knobs = stranger(state);
  if (state.timings.size() < kPopulation / 2) return knobs;
  const std::array parents = {parent(state), parent(state)};
  for (size_t i = 0; i < knobs.size(); ++i) {
    if (!std::bernoulli_distribution(kMutation)(state.random)) knobs[i] = parents[below(2, state.random)][i];
  }
  return knobs;
}

}  // namespace

std::vector<const Schedule*> genetic_strategy(const SearchState& state, size_t count) {
  std::vector<std::pair<const Schedule*, std::vector<int>>> left;
  left.reserve(state.untried.size());
  for (const Schedule* schedule : state.untried) left.emplace_back(schedule, knobs_of(*schedule));
  std::ranges::shuffle(left, state.random);
  std::vector<const Schedule*> picks;
  while (picks.size() < count && !left.empty()) {
    const std::vector<int> wanted = child(state);
    const auto nearest = std::ranges::min_element(
        left, {}, [&](const auto& entry) { return count_differences(entry.second, wanted); });
    picks.push_back(nearest->first);
    left.erase(nearest);
  }
  return picks;
}

}  // namespace graph_tune
