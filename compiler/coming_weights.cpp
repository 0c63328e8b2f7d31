#include "compiler/coming_weights.h"

#include <algorithm>

#include "algorithms/lowering/regions.h"

namespace graph_tune {

namespace {

// A turn takes some 25 cycles, in which memory gives a core about two cache lines.
constexpr int64_t kBytesOfATurn = 96;
constexpr int64_t kMostBytesOfATurn = 64;
constexpr int64_t kLeastBytes = 32 << 10;
// What is fetched earlier than this would leave a shared last-level cache before it is read.
constexpr int64_t kLongestLead = 8 << 20;

}  // namespace

std::vector<ComingWeights> coming_weights(std::span<const StepTraffic> steps) {
  std::vector<ComingWeights> coming(steps.size());
  Regions wanted;  // in the order of their use
  for (size_t i = steps.size(); i-- > 0;) {
    const auto& [weights, turns] = steps[i];
    if (turns == 0) continue;
    const int64_t spare = turns * kBytesOfATurn - total_bytes(weights);
    if (spare < 0) {
      if (total_bytes(weights) >= kLeastBytes) wanted.insert(wanted.begin(), weights.begin(), weights.end());
      wanted = part_of(wanted, {0, kLongestLead});
      continue;
    }
    const int64_t bytes = total_bytes(wanted);
    const int64_t taken = std::min({bytes, spare, turns * kMostBytesOfATurn});
    if (taken < kLeastBytes) continue;
    coming[i] = {part_of(wanted, {bytes - taken, bytes}), turns};
    wanted = part_of(wanted, {0, bytes - taken});
  }
  return coming;
}

}  // namespace graph_tune
