#include "graph_tuner/trade.h"

#include <algorithm>
#include <cmath>

#include "graph_tuner/dp.h"

namespace graph_tune {
namespace {

// A tensor's state is a set of forms that it has beside its own, or, from kFused on, the one form that its
// producer writes instead.
constexpr int kFused = 1 << kNarrowForms;
constexpr int kStates = kFused + kNarrowForms;

bool serves(int state, int form) {
  return state >= kFused ? form == state - kFused : form < 0 || (state >> form & 1) != 0;
}

Cost cost_of_state(const ConvertedTensor& tensor, int state) {
  if (state >= kFused) return tensor.fuses ? 0 : kInfinite;
  Cost ns = 0;
  for (int form = 0; form < kNarrowForms; ++form) ns += serves(state, form) ? tensor.ns[form] : 0;
  return ns;
}

class Trader {
 public:
  explicit Trader(const TradeProblem& trade) : trade_(trade) {
    for (const auto& options : trade.layers) problem_.unary.emplace_back(options.size());
    for (const ConvertedTensor& tensor : trade.tensors) {
      std::vector<Cost>& costs = problem_.unary.emplace_back();
      for (int state = 0; state < kStates; ++state) costs.push_back(cost_of_state(tensor, state));
      for (const int layer : tensor.readers) {
        CostMatrix matrix{problem_.choices(layer), kStates};
        for (const EncodingOption& option : trade.layers[layer]) {
          for (int state = 0; state < kStates; ++state)
            matrix.costs.push_back(serves(state, option.form) ? 0 : kInfinite);
        }
        problem_.edges.push_back(
            {layer, problem_.size() - 1, std::make_shared<CostMatrix>(std::move(matrix))});
      }
    }
    elimination_ = plan_elimination(problem_, SIZE_MAX).value();
  }

  std::vector<TradePlan> frontier() {
    std::vector<TradePlan> plans = {solve(INFINITY)};
    const TradePlan fastest = solve(0);
    if (fastest.ns >= plans[0].ns) return plans;
    add_between(plans[0], fastest, plans);
    plans.push_back(fastest);
    return plans;
  }

 private:
  // At so many nanoseconds for a harm of 1.
  TradePlan solve(double rate) {
    constexpr double kDearest = 1e13;
    for (size_t layer = 0; layer < trade_.layers.size(); ++layer) {
      const auto& options = trade_.layers[layer];
      const double least = std::ranges::min(options, {}, &EncodingOption::harm).harm;
      std::ranges::transform(options, problem_.unary[layer].begin(), [&](const EncodingOption& option) {
        return option.ns +
               (option.harm > least ? std::llround(std::min(rate * (option.harm - least), kDearest)) : 0);
      });
    }
    std::vector<int> choices = solve_dp(problem_, elimination_).choices;
    choices.resize(trade_.layers.size());
    return appraise(trade_, std::move(choices));
  }

  // At the rate that makes the two equal, any better plan lies between them.
  void add_between(TradePlan safe, const TradePlan& fast, std::vector<TradePlan>& plans) {
    for (;;) {
      const double rate = static_cast<double>(safe.ns - fast.ns) / (fast.harm - safe.harm);
      TradePlan middle = solve(rate);
      if (middle.ns >= safe.ns || middle.ns <= fast.ns || middle.harm <= safe.harm ||
          middle.harm >= fast.harm)
        return;
      add_between(safe, middle, plans);
      plans.push_back(middle);
      safe = std::move(middle);
    }
  }

  const TradeProblem& trade_;
  Problem problem_;
  Elimination elimination_;
};

}  // namespace

TradePlan appraise(const TradeProblem& problem, std::vector<int> options) {
  TradePlan plan{std::move(options)};
  const auto chosen = [&](size_t layer) { return problem.layers[layer][plan.options[layer]]; };
  for (size_t layer = 0; layer < problem.layers.size(); ++layer) {
    plan.ns += chosen(layer).ns;
    plan.harm += chosen(layer).harm;
  }
  for (const ConvertedTensor& tensor : problem.tensors) {
    Cost least = kInfinite;
    for (int state = 0; state < kStates; ++state) {
      if (std::ranges::all_of(tensor.readers, [&](int layer) { return serves(state, chosen(layer).form); }))
        least = std::min(least, cost_of_state(tensor, state));
    }
    plan.ns += least;
  }
  return plan;
}

std::vector<TradePlan> trade_frontier(const TradeProblem& problem) { return Trader(problem).frontier(); }

std::vector<TradePlan> greedy_frontier(const TradeProblem& problem) {
  std::vector<TradePlan> plans = trade_frontier({problem.layers});
  for (TradePlan& plan : plans) plan = appraise(problem, plan.options);
  return plans;
}

double least_ns(const std::vector<TradePlan>& frontier, double harm) {
  const auto above = std::ranges::upper_bound(frontier, harm, {}, &TradePlan::harm);
  if (above == frontier.begin()) return static_cast<double>(above->ns);
  const TradePlan& below = *std::prev(above);
  if (above == frontier.end()) return static_cast<double>(below.ns);
  return std::lerp(static_cast<double>(below.ns), static_cast<double>(above->ns),
                   (harm - below.harm) / (above->harm - below.harm));
}

}  // namespace graph_tune
