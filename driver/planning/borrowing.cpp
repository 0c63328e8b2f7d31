#include "driver/planning/borrowing.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "algorithms/algorithms.h"
#include "driver/planning/planning.h"
#include "kernel_tuner/probe.h"
#include "plan/tensor_uses.h"

namespace graph_tune {
namespace {

// Estimates are rough, so they overrule what was measured only by a wide margin.
constexpr double kTunedLayoutsDiscount = 0.5;
constexpr double kMisfitTile = 2;
constexpr double kMisfitSplit = 1.2;

bool has_layouts(const Workload& workload, const NodeConfig& entry) {
  std::vector<Layout> inputs;
  for (const Operand& operand : workload.operands) {
    if (!operand.constant) inputs.push_back(operand.layout);
  }
  return inputs == entry.inputs && workload.layout == entry.layout;
}

// The entries of a config, by what their nodes compute in this graph.
std::multimap<std::string, const NodeConfig*> entries_in(const Graph& graph, const Config& config) {
  const NodeNames names(graph);
  const auto is_no_kernel = [&](NodeId id) { return id < 0 || !is_kernel(graph[id]); };
  std::multimap<std::string, const NodeConfig*> entries;
  for (const NodeConfig& entry : config.nodes) {
    std::vector<NodeId> chain;
    for (const std::string& name : entry.names()) chain.push_back(names.find(name));
    if (!entry.schedule || std::ranges::any_of(chain, is_no_kernel)) continue;
    entries.emplace(computation_key(workload_of(graph, chain).workload), &entry);
  }
  return entries;
}

// The check of its outputs says nothing about inexact algorithms otherwise.
bool has_inexact_step(const Config& config) {
  return std::ranges::any_of(
      config.nodes, [](const NodeConfig& entry) { return entry.schedule && !is_exact(*entry.schedule); });
}

// The tuned schedule, unless the new shape is too unlike the old for it. A step that was too small to share
// among the threads may have grown, so the split is judged apart.
std::optional<Schedule> fitted(const Workload& workload, Schedule tuned, const Price& untuned,
                               const SpaceOptions& space) {
  const auto cost = [&](const Schedule& schedule) -> double {
    if (!why_illegal(workload, schedule, space.target).empty() ||
        inexactness(schedule, workload) > space.max_inexactness) {
      return INFINITY;
    }
    return estimate_ns(workload, schedule, space);
  };
  Schedule resplit = tuned;
  resplit.pixel_splits = untuned.schedule.pixel_splits;
  resplit.channel_splits = untuned.schedule.channel_splits;
  if (kMisfitSplit * cost(resplit) < cost(tuned)) tuned = std::move(resplit);
  if (cost(tuned) > kMisfitTile * static_cast<double>(untuned.ns)) return std::nullopt;
  return tuned;
}

}  // namespace

double distance(const Config& config, const NamedShapes& shapes) {
  double least = INFINITY;
  for (const NamedShapes& sample : config.tuned_shapes()) {
    double sum = 0;
    for (const auto& [name, tuned] : sample) {
      const auto found = shapes.find(name);
      if (found == shapes.end() || found->second.size() != tuned.size()) return INFINITY;
      for (size_t axis = 0; axis < tuned.size(); ++axis) {
        sum += std::abs(std::log(static_cast<double>(std::max<int64_t>(found->second[axis], 1)) /
                                 static_cast<double>(std::max<int64_t>(tuned[axis], 1))));
      }
    }
    least = std::min(least, sum);
  }
  return least;
}

Config borrowed_config(const Graph& graph, const Config& tuned, const Target& target, int threads) {
  const SpaceOptions space{target, threads, has_inexact_step(tuned) ? tuned.rounding_limit.value() : 0,
                           machine_rates(target)};
  const auto entries = entries_in(graph, tuned);
  return estimated_config(graph, space, [&](const Candidate& candidate, Price& price) {
    const auto [first, last] = entries.equal_range(candidate.computation);
    for (auto entry = first; entry != last; ++entry) {
      if (!has_layouts(candidate.workload, *entry->second)) continue;
      const auto schedule = fitted(candidate.workload, *entry->second->schedule, price, space);
      if (!schedule) continue;
      price = {std::llround(kTunedLayoutsDiscount * static_cast<double>(price.ns)), *schedule};
      return;
    }
  });
}

}  // namespace graph_tune
