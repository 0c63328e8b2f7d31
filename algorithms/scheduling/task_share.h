// What the algorithms' estimates are written with. They count the cycles of a core that issues two vector
// multiply-adds and two loads a cycle, and the traffic that the blocking causes at each level of the memory.
#pragma once

#include <algorithm>
#include <cmath>

#include "algorithms/scheduling/stage_facts.h"
#include "plan/algorithm.h"
#include "plan/rates.h"

namespace graph_tune {

constexpr double kCallCycles = 60;

inline double real(int64_t x) { return static_cast<double>(x); }

// Two kinds of work that overlap, though never perfectly.
inline double overlapped(double a, double b, double exposed) {
  return std::max(a, b) + exposed * std::min(a, b);
}

// The part of a stage that one task computes.
struct TaskShare {
  const StageFacts& facts;
  const StageSchedule& schedule;
  const Target& target;
  const Rates& rates;
  double pixel_share = 1;
  int64_t channel_splits = 1;
  double strips = 1;  // in a chain, each is a call of its own
  bool input_in_cache = false;
  bool result_in_cache = false;

  // Of this task's largest share of `count` equal pieces of channels.
  double channel_share(int64_t count) const { return real(ceil_div(count, channel_splits)) / real(count); }
  int64_t vectors(int64_t channels) const { return ceil_div(channels, target.lanes); }

  // The cycles that are lost reading `bytes` again, when `between` bytes were touched since the last time.
  double reread(double bytes, double between) const;
  // The cycles that the input and the result take to pass through the caches.
  double streaming(double input_share, double result_share) const;
  // For one vector of results.
  double finish_cycles() const { return 1 + facts.expression_cycles + (facts.result_across ? 5 : 0); }
};

}  // namespace graph_tune
