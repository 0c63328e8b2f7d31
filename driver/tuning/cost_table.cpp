#include "driver/tuning/cost_table.h"

#include <algorithm>

namespace graph_tune {
namespace {

// Uncertainties. Each counts only where the table has costs of a better source.
constexpr double kOfEstimate = 0.1;
constexpr double kOfTiming = 0.03;
constexpr double kOfOtherSplit = 0.12;  // timed alone, no other core has written a step's operands

}  // namespace

CostTable::CostTable(const NetworkTasks& network) : network_(network), tasks_(network.tasks()) {
  for (const KernelTask& task : tasks_) {
    has_timings_ |= task.best.has_value();
    if (task.history->steps.empty() || !std::isfinite(task.ns)) continue;
    const auto& [schedule, ns] =
        *std::ranges::min_element(task.history->steps, {}, [](const auto& step) { return step.second; });
    const auto alone = std::ranges::find(task.history->fastest, schedule, &Trial::schedule);
    for (Slowdown* sum : {&slowdowns_[task.computation], &slowdowns_[task.kind], &slowdowns_[""]}) {
      sum->in_network += static_cast<double>(ns);
      sum->alone +=
          alone != task.history->fastest.end() && alone->checked ? static_cast<double>(alone->ns) : task.ns;
    }
  }
}

// A step that stands out in the profile may owe that to its schedule, so its alternatives get only half of
// it.
double CostTable::slowdown_of(const KernelTask& task) const {
  const auto ratio = [&](const std::string& key, double otherwise) {
    const auto found = slowdowns_.find(key);
    return found == slowdowns_.end() ? otherwise : found->second.in_network / found->second.alone;
  };
  const double of_kind = ratio(task.kind, ratio("", 1));
  return std::sqrt(of_kind * ratio(task.computation, of_kind));
}

StepCost CostTable::estimated(const KernelTask& task, double ns) const {
  return {ns * slowdown_of(task), has_timings_ ? kOfEstimate : 0};
}

std::map<Schedule, StepCost> CostTable::measured(const KernelTask& task) const {
  std::map<Schedule, StepCost> costs;
  for (const auto& [text, ns] : task.history->steps) {
    if (const auto schedule = tasks_.read_schedule(task, text))
      costs[*schedule] = {static_cast<double>(ns), 0, StepCost::Source::kProfile};
  }
  const std::optional<Schedule> profiled = costs.empty() ? std::nullopt : std::optional(costs.begin()->first);
  for (const auto& [schedule, ns, checked] : tasks_.timings(task, true)) {
    const bool has_other_split = profiled && (profiled->pixel_splits != schedule.pixel_splits ||
                                              profiled->channel_splits != schedule.channel_splits);
    const double uncertainty = has_other_split ? kOfOtherSplit : kOfTiming;
    costs.try_emplace(schedule, ns * slowdown_of(task), slowdowns_.empty() ? 0 : uncertainty,
                      StepCost::Source::kTiming);
  }
  for (auto& [schedule, cost] : costs) cost.uncertainty += margin_of(schedule);
  return costs;
}

Price CostTable::price(const KernelTask& task, bool needs_schedule) const {
  const std::map<Schedule, StepCost> costs = measured(task);
  if (costs.empty())
    return price_of(estimated(task, task.ns).charged_ns(),
                    needs_schedule ? tasks_.likeliest(task) : Schedule());
  const auto& [schedule, cost] =
      *std::ranges::min_element(costs, {}, [](const auto& entry) { return entry.second.charged_ns(); });
  return price_of(cost.charged_ns(), schedule);
}

// An unmeasured schedule costs as much more than the task's likeliest as its estimate says.
StepCost CostTable::of(const Workload& workload, const Schedule& schedule) const {
  const KernelTask& task = tasks_[tasks_.find(workload)];
  if (const auto costs = measured(task); costs.contains(schedule)) return costs.at(schedule);
  const auto estimate = [&](const Schedule& of) { return estimate_ns(workload, of, tasks_.space_options()); };
  const std::optional<Schedule> likeliest = tasks_.likeliest(task);
  return estimated(task, likeliest && std::isfinite(task.ns)
                             ? task.ns * (estimate(schedule) / estimate(*likeliest))
                             : estimate(schedule));
}

double CostTable::ms_of(const Plan& plan) const {
  Cost ns = 0;
  const Plan typical = network_.at_typical_sample(plan);
  for (const Step& step : typical.steps) ns += price_of(of(step.workload, step.schedule).charged_ns()).ns;
  return static_cast<double>(ns) / 1e6;
}

}  // namespace graph_tune
