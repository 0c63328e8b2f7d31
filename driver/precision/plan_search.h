// Finds the fastest of some plans that keeps to an error budget, with few verifications.
#pragma once

#include <functional>
#include <vector>

#include "graph_tuner/trade.h"

namespace graph_tune {

struct VerifiedPlan {
  size_t number = 0;
  double error = 0;
};

// `plans` go from the least harm to the most. Where the error is the root of the harm, nearly, `follows_harm`
// lets each verification say where to look next; otherwise the range is halved. Returns those that were
// verified and kept to the budget, the fastest first. The first plan is not verified.
std::vector<VerifiedPlan> search_plans(const std::vector<TradePlan>& plans, double max_error,
                                       bool follows_harm,
                                       const std::function<double(const TradePlan&)>& verify);

}  // namespace graph_tune
