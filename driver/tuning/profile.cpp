#include "driver/tuning/profile.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "driver/tuning/cost_table.h"

namespace graph_tune {

namespace {

using StepKey = std::pair<int, Schedule>;  // by the number of its task

std::vector<StepKey> steps_of(const NetworkTasks& network, const Plan& plan) {
  std::vector<StepKey> keys;
  for (const Step& step : network.at_typical_sample(plan).steps)
    keys.emplace_back(network.tasks().find(step.workload), step.schedule);
  return keys;
}

}  // namespace

void add_rivals(const NetworkTasks& network, Testbed& testbed, int count, std::vector<CompiledPlan>& plans) {
  const CostTable costs(network);
  std::set<StepKey> tried;
  const auto has_news = [&](const Plan& plan) {
    const size_t before = tried.size();
    for (StepKey& key : steps_of(network, plan)) tried.insert(std::move(key));
    return tried.size() > before;
  };
  for (const CompiledPlan& compiled : plans) has_news(compiled.plan);
  for (; count > 0; --count) {
    const Config config = network.selection().solve(costs.hopeful_prices(tried)).config;
    if (!has_news(network.plan_of(config))) return;
    plans.push_back(testbed.compile(config));
  }
}

bool record_profile(NetworkTasks& network, Testbed& testbed, std::span<CompiledPlan> plans, double seconds) {
  std::vector<std::vector<StepKey>> keys;
  for (const CompiledPlan& compiled : plans) keys.push_back(steps_of(network, compiled.plan));
  std::map<StepKey, std::vector<double>> samples;  // of each turn, the mean over the places where it runs
  testbed.profile_in_turns(plans, seconds, [&](size_t plan, const std::vector<double>& ns) {
    std::map<StepKey, std::vector<double>> places;
    for (size_t i = 0; i < ns.size(); ++i) places[keys[plan][i]].push_back(ns[i]);
    for (const auto& [key, times] : places)
      samples[key].push_back(std::reduce(times.begin(), times.end()) / static_cast<double>(times.size()));
  });
  if (testbed.is_disturbed()) return false;

  History& history = network.history();
  for (const auto& [key, times] : samples) {
    const KernelTask& task = network.tasks()[key.first];
    Record record = history.new_record(Record::Kind::kStep, task.computation,
                                       std::max<int64_t>(std::llround(median_of(times)), 1));
    record.layouts = task.layouts;
    record.schedule = to_string(key.second);
    record.detail = history.network().key;
    history.append(record);
  }
  return true;
}

}  // namespace graph_tune
