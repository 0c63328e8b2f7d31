// Best latency against tuning time, from the records. At each moment a workload costs its final price times
// how far its computation's fastest timing then was from the last; so the curve ends at the solver's optimum.
#include <cmath>

#include "driver/explain/appraisal.h"

namespace graph_tune {
namespace {

constexpr int kMilestones = 32;
constexpr int64_t kLongestPauseMs = 3000;  // a longer one lies between two runs

struct Improvement {
  double tuning_s = 0;
  double ns = 0;
};

struct Replay {
  std::map<std::string, std::vector<Improvement>> computations;
  double tuning_s = 0;
};

std::string typical_key(const NetworkTasks& network, const Candidate& candidate) {
  return computation_key(network.at_typical_sample(candidate.workload));
}

Replay replay(const NetworkTasks& network, const Records& records) {
  Replay result;
  for (const Candidate& candidate : network.selection().candidates())
    result.computations[typical_key(network, candidate)];
  std::optional<int64_t> last_ms;
  records.for_each([&](const Record& record) {
    const auto found = result.computations.find(record.computation);
    if (record.kind != Record::Kind::kTiming || record.ns <= 0 || found == result.computations.end() ||
        !network.history().counts(record)) {
      return;
    }
    const double pause_ms =
        static_cast<double>(record.time_ms) - static_cast<double>(last_ms.value_or(record.time_ms));
    result.tuning_s += std::clamp<double>(pause_ms, 0, kLongestPauseMs) / 1e3;
    last_ms = std::max(record.time_ms, last_ms.value_or(0));
    std::vector<Improvement>& steps = found->second;
    const auto ns = static_cast<double>(record.ns);
    if (record.checked && (steps.empty() || ns < steps.back().ns)) steps.push_back({result.tuning_s, ns});
  });
  return result;
}

// Before its first timing, a single node is taken to be as slow as that, and a chain to be unknown.
Cost price_at(double tuning_s, const std::vector<Improvement>& steps, const Workload& workload, Cost price) {
  if (steps.empty() || price == kInfinite) return price;
  const auto later = std::ranges::upper_bound(steps, tuning_s, {}, &Improvement::tuning_s);
  if (later == steps.begin() && workload.stages.size() > 1) return kInfinite;
  const double ns = (later == steps.begin() ? later : later - 1)->ns;
  return std::llround(std::min(static_cast<double>(price) * ns / steps.back().ns, 1e15));
}

}  // namespace

std::vector<Milestone> milestones_of(const Appraisal& appraisal) {
  const Selection& selection = appraisal.network.selection();
  const Replay replayed = replay(appraisal.network, appraisal.records);
  std::vector<const std::vector<Improvement>*> improvements;
  for (const Candidate& candidate : selection.candidates())
    improvements.push_back(&replayed.computations.at(typical_key(appraisal.network, candidate)));
  std::vector<Milestone> milestones;
  for (int i = 0; replayed.tuning_s > 0 && i <= kMilestones; ++i) {
    const double tuning_s = replayed.tuning_s * i / kMilestones;
    std::vector<Price> prices;
    for (const Candidate& candidate : selection.candidates()) {
      prices.push_back({price_at(tuning_s, *improvements[prices.size()], candidate.workload,
                                 appraisal.prices[prices.size()].ns)});
    }
    milestones.push_back({tuning_s, static_cast<double>(selection.solve(prices).cost) / 1e6});
  }
  return milestones;
}

}  // namespace graph_tune
