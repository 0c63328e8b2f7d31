// The search for the fastest plan within a budget, on made-up errors.
#include "driver/precision/plan_search.h"

#include <gtest/gtest.h>

#include <cmath>

namespace graph_tune {
namespace {

// Plan i has an error of i / 1000 by its harm, and takes 1% less than the one before.
std::vector<TradePlan> hundred_plans() {
  std::vector<TradePlan> plans(100);
  for (int i = 0; i < 100; ++i) plans[i] = {{i}, std::llround(1e6 * std::pow(0.99, i)), i * i * 1e-6};
  return plans;
}

TEST(PlanSearch, CorrectsHarmsThatAreOffByAFactor) {
  for (const double factor : {0.3, 1.0, 4.0}) {
    int calls = 0;
    const auto kept = search_plans(hundred_plans(), 0.02, true, [&](const TradePlan& plan) {
      ++calls;
      return factor * std::sqrt(plan.harm);
    });
    ASSERT_FALSE(kept.empty());
    EXPECT_LE(kept[0].error, 0.02);
    EXPECT_GT(kept[0].error, 0.0155);
    EXPECT_LE(calls, 5);
  }
}

TEST(PlanSearch, HalvesTheRangeForAMetricOfItsOwn) {
  const auto kept = search_plans(hundred_plans(), 0.5, false,
                                 [](const TradePlan& plan) { return plan.options[0] > 71 ? 1 : 0; });
  EXPECT_EQ(kept.at(0).number, 71);
}

TEST(PlanSearch, KeepsNothingThatMissesTheBudget) {
  for (const double error : {1.0, double{INFINITY}, double{NAN}})
    EXPECT_TRUE(search_plans(hundred_plans(), 0.02, true, [&](const TradePlan&) { return error; }).empty());
}

}  // namespace
}  // namespace graph_tune
