#include "graph_tuner/error_limit.h"

#include <cmath>

namespace graph_tune {
namespace {

// Errors are counted as shares of the limit. With these bounds no sum of costs overflows.
constexpr double kLargestShare = 100;
constexpr double kLargestMultiplier = 1e12;
constexpr int kMostSolves = 24;

}  // namespace

double error_of(const ChoiceErrors& errors, const std::vector<int>& choices) {
  double error = 0;
  for (size_t variable = 0; variable < choices.size(); ++variable)
    error += errors[variable][choices[variable]];
  return error;
}

LimitedAssignment solve_within(const Problem& problem, const ChoiceErrors& errors, double limit,
                               const std::function<Assignment(const Problem&)>& solve) {
  ChoiceErrors shares = errors;
  for (std::vector<double>& choices : shares) {
    for (double& share : choices) share = share > 0 ? std::min(share / limit, kLargestShare) : 0;
  }
  Cost bound = 0;
  std::vector<std::pair<Cost, double>> frontier;
  const auto solve_at = [&](double multiplier) {
    Problem charged = problem;
    for (int variable = 0; variable < problem.size(); ++variable) {
      for (int choice = 0; choice < problem.choices(variable); ++choice) {
        Cost& cost = charged.unary[variable][choice];
        cost = add_costs(cost, static_cast<Cost>(multiplier * shares[variable][choice]));
      }
    }
    LimitedAssignment found{solve(charged)};
    if (found.cost == kInfinite) return found;
    bound = std::max(bound, found.lower_bound - static_cast<Cost>(std::ceil(multiplier)));
    found.cost = cost_of(problem, found.choices);
    found.error = error_of(errors, found.choices);
    frontier.emplace_back(found.cost, found.error);
    return found;
  };

  // The next multiplier makes the two sides equally good, so it finds a plan between them if there is one.
  LimitedAssignment beyond = solve_at(0);
  LimitedAssignment within = beyond.error <= limit ? beyond : solve_at(kLargestMultiplier);
  for (int i = 0; i < kMostSolves && within.error <= limit && beyond.cost < within.cost; ++i) {
    const double multiplier = static_cast<double>(within.cost - beyond.cost) /
                              (error_of(shares, beyond.choices) - error_of(shares, within.choices));
    LimitedAssignment between = solve_at(std::min(multiplier, kLargestMultiplier));
    if (between.error <= limit ? between.cost >= within.cost : between.error >= beyond.error) break;
    (between.error <= limit ? within : beyond) = std::move(between);
  }
  std::ranges::sort(frontier, std::greater());
  frontier.erase(std::ranges::unique(frontier).begin(), frontier.end());
  within.frontier = std::move(frontier);
  within.lower_bound = std::min(bound, within.cost);
  return within;
}

}  // namespace graph_tune
