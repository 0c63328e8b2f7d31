// The choice of encodings on made-up times and harms, against brute force.
#include "graph_tuner/trade.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

namespace graph_tune {
namespace {

TradeProblem random_trade(int seed) {
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  TradeProblem problem{.tensors = std::vector<ConvertedTensor>(1 + below(4))};
  for (ConvertedTensor& tensor : problem.tensors)
    tensor = {{}, {below(30'000), below(30'000)}, below(2) == 0};
  for (int layer = 0, count = 1 + below(6); layer < count; ++layer) {
    problem.tensors[below(static_cast<int>(problem.tensors.size()))].readers.push_back(layer);
    problem.layers.push_back({{50'000 + below(50'000)}});
    for (int option = below(4); option > 0; --option)
      problem.layers.back().push_back(
          {20'000 + below(60'000), std::pow(10, -below(600) / 100.0), below(3) - 1});
  }
  return problem;
}

// Costed here, without appraise().
std::vector<TradePlan> every_plan(const TradeProblem& problem) {
  std::vector<TradePlan> plans(1);
  for (const auto& options : problem.layers) {
    std::vector<TradePlan> longer;
    for (const TradePlan& plan : plans) {
      for (int i = 0; i < std::ssize(options); ++i) {
        longer.push_back({plan.options, plan.ns + options[i].ns, plan.harm + options[i].harm});
        longer.back().options.push_back(i);
      }
    }
    plans = longer;
  }
  for (TradePlan& plan : plans) {
    for (const ConvertedTensor& tensor : problem.tensors) {
      std::set<int> forms;
      for (const int layer : tensor.readers) forms.insert(problem.layers[layer][plan.options[layer]].form);
      for (const int form : forms)
        plan.ns += form < 0 || (tensor.fuses && forms.size() == 1) ? 0 : tensor.ns[form];
    }
  }
  return plans;
}

TEST(Trade, TheFrontierIsBestAtEveryRateAndBoundsEveryBudget) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const TradeProblem problem = random_trade(seed);
    const std::vector<TradePlan> all = every_plan(problem);
    const std::vector<TradePlan> frontier = trade_frontier(problem);
    EXPECT_EQ(frontier[0].harm, 0);
    for (const TradePlan& plan : frontier)
      EXPECT_EQ(std::ranges::find(all, plan.options, &TradePlan::options)->ns, plan.ns);
    for (const double rate : {0.0, 1e4, 1e5, 1e6, 1e7, 1e8, 1e10}) {
      const auto cost = [&](const TradePlan& plan) {
        return static_cast<double>(plan.ns) + rate * plan.harm;
      };
      EXPECT_NEAR(cost(std::ranges::min(frontier, {}, cost)), cost(std::ranges::min(all, {}, cost)), 10);
    }
    for (const TradePlan& plan : all)
      EXPECT_LE(least_ns(frontier, plan.harm), static_cast<double>(plan.ns) + 10);
  }
}

TEST(Trade, AGreedyChoiceFallsForALayerThatIsOnlyFasterWithoutItsConversion) {
  const TradeProblem problem{{{{100}, {90, 1e-4, 0}}}, {{{0}, {25, 25}}}};
  EXPECT_EQ(trade_frontier(problem).back().ns, 100);
  EXPECT_EQ(greedy_frontier(problem).back().ns, 115);
}

}  // namespace
}  // namespace graph_tune
