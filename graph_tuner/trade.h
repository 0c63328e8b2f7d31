// Selects an encoding for each layer, so that time plus a multiple of harm is least. A conversion is charged
// once, however many layers read it, and not at all where the tensor's producer can make it.
#pragma once

#include <array>
#include <vector>

#include "graph_tuner/cost.h"

namespace graph_tune {

constexpr int kNarrowForms = 4;  // of a tensor

struct EncodingOption {
  Cost ns = 0;
  double harm = 0;  // the squared error that it causes by itself; harms add up, nearly
  int form = -1;    // of the data that it reads, or -1 for the tensor as it is
};

struct ConvertedTensor {
  std::vector<int> readers;  // layers
  std::array<Cost, kNarrowForms> ns{};
  bool fuses = false;  // it costs nothing if all of them read one form
};

struct TradeProblem {
  std::vector<std::vector<EncodingOption>> layers;  // each has an option
  std::vector<ConvertedTensor> tensors;
};

struct TradePlan {
  std::vector<int> options;  // of each layer
  Cost ns = 0;
  double harm = 0;
};

TradePlan appraise(const TradeProblem& problem, std::vector<int> options);

// The plans that are best at some rate of exchange, each found exactly by DP, from the least harm to the
// least time.
std::vector<TradePlan> trade_frontier(const TradeProblem& problem);
// The baseline: those that would be best if conversions were free.
std::vector<TradePlan> greedy_frontier(const TradeProblem& problem);

// No plan with at most this harm takes less time.
double least_ns(const std::vector<TradePlan>& frontier, double harm);

}  // namespace graph_tune
