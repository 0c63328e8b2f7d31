#include "driver/precision/plan_search.h"

#include <algorithm>
#include <cmath>

namespace graph_tune {

std::vector<VerifiedPlan> search_plans(const std::vector<TradePlan>& plans, double max_error,
                                       bool follows_harm,
                                       const std::function<double(const TradePlan&)>& verify) {
  constexpr int kGuesses = 4;
  constexpr int kMostVerifications = 8;
  constexpr double kWorthTrying = 0.995;
  constexpr double kAim = 0.97;
  std::vector<VerifiedPlan> kept;
  size_t good = 0;
  size_t bad = plans.size();
  double wanted_harm = std::pow(kAim * max_error, 2);
  for (int tried = 0; good + 1 < bad && tried < kMostVerifications; ++tried) {
    size_t next = (good + bad) / 2;
    if (follows_harm && (tried < kGuesses || good > 0)) {
      const size_t within =
          std::ranges::upper_bound(plans, wanted_harm, {}, &TradePlan::harm) - plans.begin();
      next = std::clamp(std::max<size_t>(within, 1) - 1, good + 1, bad - 1);
      const bool is_close =
          static_cast<double>(plans[next].ns) > kWorthTrying * static_cast<double>(plans[good].ns);
      if (good > 0 && (tried > kGuesses || is_close || plans[next].harm > 1.2 * wanted_harm)) break;
    }
    const double error = verify(plans[next]);
    (error <= max_error ? good : bad) = next;
    if (error <= max_error) kept.push_back({next, error});
    wanted_harm = plans[next].harm * (error > 0           ? std::pow(kAim * max_error / error, 2)
                                      : std::isnan(error) ? 0
                                                          : INFINITY);
  }
  std::ranges::stable_sort(kept, {}, [&](const VerifiedPlan& plan) { return plans[plan.number].ns; });
  return kept;
}

}  // namespace graph_tune
